// partition(), PackedTable, concat and toIPCStream.
import {createHook} from 'node:async_hooks';
import {createRequire} from 'node:module';
import * as arrow from 'apache-arrow';
import {
  Dictionary,
  Field,
  Int32,
  Int8,
  makeData,
  RecordBatch,
  Table,
  tableFromIPC,
  tableToIPC,
  Utf8,
  vectorFromArray,
} from 'apache-arrow';
import * as oldArrow from 'apache-arrow-17';
import test from 'ava';
import fc from 'fast-check';
import {
  arbitrary,
  broadcast,
  concat,
  ExchangeError,
  hash,
  PackedTable,
  partition,
  roundRobin,
  single,
  toIPCStream,
} from 'gpu-exchange';
import {addon} from '../../dist/internals.js';
import {exchangeFor} from '../support/helpers/exchange.js';
import {rawVector} from '../support/helpers/keys.js';
import {collect, idsOf, idsOnly, MiB, numbered, sequence, tableOf, valuesOf} from '../support/helpers/tables.js';

fc.configureGlobal({seed: 20_263, includeErrorInReport: true});

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const ipcOf = async (input, options) => Buffer.concat(await collect(toIPCStream(input, options)));
const batchOf = (data) => new RecordBatch({column: data});

test.serial('disposing frees the memory at once, without a turn of the event loop', async (t) => {
  const table = idsOnly(64 * 1024);
  const before = addon().poolUsage().inUse;
  for (let i = 0; i < 1000; i++) for (const piece of await partition(table, roundRobin(2))) piece.dispose();
  t.is(addon().poolUsage().inUse, before);
});

test.serial('tables that are forgotten are freed too, in a loop that never yields', async (t) => {
  const table = idsOnly(64 * 1024);
  for (let i = 0; i < 10_000; i++) (await PackedTable.from(table)).toArrow();
  t.true(addon().poolUsage().inUse < 100 * MiB);
});

test('a batch, a chunked table, IPC bytes and a packed table all give the same partitions', async (t) => {
  const table = numbered(1000);
  const chunked = numbered(301).concat(numbered(0), numbered(699, 301));
  const misaligned = Buffer.concat([Buffer.alloc(1), tableToIPC(table)]).subarray(1);
  const inputs = [
    table.batches[0],
    chunked,
    tableToIPC(chunked.slice(0, 301).concat(numbered(699, 301)), 'file'),
    misaligned,
    await PackedTable.from(chunked),
  ];
  const expected = await partition(table, hash(['name'], 5));
  t.deepEqual(
    idsOf(expected).sort((a, b) => a - b),
    sequence(1000),
  );
  t.like(
    expected,
    sequence(5).map((p) => ({partition: p, memory: 'host', appMetadata: undefined})),
  );
  for (const input of inputs) t.deepEqual((await partition(input, hash(['name'], 5))).map(idsOf), expected.map(idsOf));
});

test('the simple partitionings', async (t) => {
  const place = async (partitioning) => (await partition(numbered(5), partitioning)).map(idsOf);
  t.deepEqual(await place(roundRobin(3)), [[0, 3], [1, 4], [2]]);
  t.deepEqual(await place(broadcast(2)), [sequence(5), sequence(5)]);
  t.deepEqual(await place(arbitrary(2)), [sequence(5), []]);
  t.deepEqual(await place(single()), [sequence(5)]);
});

for (const count of [1, 128, 129, 12_289, 32_769, 65_536]) {
  test(`${count} partitions keep every row, in order`, async (t) => {
    const pieces = await partition(idsOnly(400_000), hash(['id'], count));
    t.is(pieces.length, count);
    const ids = pieces.map((piece) => (piece.numRows > 0 ? idsOf(piece) : []));
    t.true(ids.every((list) => list.every((id, i) => i === 0 || id > list[i - 1])));
    t.is(new Set(ids.flat()).size, 100_000);
    t.is(sum(pieces.map((piece) => piece.numRows)), 100_000);
    t.true(pieces.slice(-20).some((piece) => piece.numRows > 0));
  });
}

test.serial('only small inputs are partitioned on the event loop', async (t) => {
  let handOffs = 0;
  const hook = createHook({init: (id, type) => (handOffs += type === 'gpu-exchange')}).enable();
  t.teardown(() => hook.disable());
  await partition(idsOnly(4096), hash(['id'], 8));
  t.is(handOffs, 0);
  await partition(idsOnly(MiB), hash(['id'], 8));
  t.is(handOffs, 1);
});

test('empty shapes keep their schema and their row count', async (t) => {
  for (const empty of [
    numbered(0),
    numbered(5).slice(5),
    new Table(numbered(1).schema),
    tableToIPC(new Table(numbered(1).schema)),
  ]) {
    const pieces = await partition(empty, hash(['id'], 2));
    t.deepEqual(
      pieces.map((piece) => [piece.numRows, tableFromIPC(piece.toIPC()).schema.names]),
      Array(2).fill([0, ['id', 'name']]),
    );
  }
  const bare = await partition(numbered(5).batches[0].select([]), roundRobin(2));
  t.deepEqual(
    bare.map((piece) => [piece.toArrow().numRows, tableFromIPC(piece.toIPC()).numRows]),
    [
      [3, 3],
      [2, 2],
    ],
  );
  t.like(await concat([]), {numRows: 0});
  t.is(tableFromIPC(await ipcOf([])).numRows, 0);
  t.deepEqual(tableFromIPC(await ipcOf(numbered(0), {format: 'file'})).schema.names, ['id', 'name']);
});

test('bad partitionings and inputs are refused by name', async (t) => {
  for (const [misuse, code, message] of [
    [() => hash([], 2), 'INVALID_ARGUMENT', /at least one column/],
    [() => hash('id', 2), 'INVALID_ARGUMENT', /array/],
    [() => hash(['id'], 0), 'INVALID_ARGUMENT', /count/],
    [() => roundRobin(1.5), 'INVALID_ARGUMENT', /count/],
    [() => broadcast(65_537), 'LIMIT_EXCEEDED', /65536/],
    [() => hash(['id'], 2, {algorithm: 'md5'}), 'INVALID_ARGUMENT', /portable, cudf-26/],
    [() => partition(numbered(1), hash(['Name'], 2)), 'INVALID_ARGUMENT', /did you mean "name".*"id", "name"/],
    [() => partition([numbered(1)], single()), 'INVALID_ARGUMENT', /RecordBatch/],
    [() => partition(Buffer.from('id,name\n1,a\n'), single()), 'CORRUPT_DATA', /not an Arrow IPC/],
    [
      () => partition({schema: new arrow.Schema([]), numRows: 0, columns: [], device: 0, stream: 0n}, single()),
      'NO_DEVICE',
      /driver|sees no GPU/,
    ],
    [() => toIPCStream([], {format: 'csv'}), 'INVALID_ARGUMENT', /format/],
  ]) {
    await t.throwsAsync(async () => misuse(), {instanceOf: ExchangeError, code, message});
  }
});

test('toArrow does not copy, and its batches outlive dispose', async (t) => {
  const table = await PackedTable.from(numbered(100));
  const copy = await table.toHost();
  const batch = table.toArrow();
  t.is(batch.data.children[0].values.buffer, table.toArrow().data.children[1].values.buffer);
  t.is(batch.data.children[0].values.buffer.byteLength, table.byteLength);
  table[Symbol.dispose]();
  table.dispose();
  t.deepEqual(idsOf(copy), sequence(100));
  copy.dispose();
  for (let i = 0; i < 20; i++) (await PackedTable.from(numbered(100, 500))).dispose();
  t.deepEqual([...batch.getChild('id')], sequence(100));
  for (const use of ['toArrow', 'toIPC', 'toHost']) await t.throwsAsync(async () => table[use](), {code: 'CLOSED'});
  await t.throwsAsync(partition(table, single()), {code: 'CLOSED'});
});

const plain = (value) =>
  value && typeof value === 'object'
    ? JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? `${item}` : item))
    : value;

test("columns from apache-arrow's builders survive slicing and partitioning", async (t) => {
  const item = (type) => new Field('item', type, true);
  const [int, text] = [fc.integer(), fc.string({maxLength: 20})];
  const columns = [
    [new arrow.Bool(), fc.boolean()],
    [new arrow.Int64(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
    [new arrow.LargeUtf8(), text],
    [new arrow.Utf8View(), text],
    [new arrow.FixedSizeBinary(3), fc.uint8Array({minLength: 3, maxLength: 3})],
    [new Dictionary(new Utf8(), new Int32()), text],
    [new arrow.List(item(new arrow.Bool())), fc.array(fc.option(fc.boolean()))],
    [new arrow.FixedSizeList(2, item(new Int32())), fc.tuple(int, int)],
    [new arrow.FixedSizeList(2, item(new Utf8())), fc.tuple(text, text)],
    [
      new arrow.Struct([new Field('a', new Int32(), true), new Field('b', new Utf8(), true)]),
      fc.record({a: fc.option(int), b: text}),
    ],
    [
      new arrow.Struct([
        new Field('a', new arrow.Bool(), true),
        new Field('b', new arrow.List(item(new Int32())), true),
      ]),
      fc.record({a: fc.boolean(), b: fc.array(int)}),
    ],
  ];
  for (const [type, value] of columns) {
    const lists = fc
      .constantFrom(1, 2, 1000)
      .chain((freq) => fc.array(fc.option(value, {freq}), {maxLength: 80, size: 'max'}));
    const property = fc.asyncProperty(
      lists,
      fc.constantFrom(0, 1, 7, 9),
      fc.integer({min: 1, max: 4}),
      async (values, start, count) => {
        fc.pre(start < values.length);
        const table = tableOf({column: [values, type]}).slice(start);
        const expected = [...table.getChild('column')].map(plain);
        for (const piece of await partition(table, roundRobin(count))) {
          t.deepEqual(
            valuesOf(piece, 'column').map(plain),
            expected.filter((_, row) => row % count === piece.partition),
            String(type),
          );
        }
      },
    );
    await fc.assert(property, {numRuns: 60});
  }
});

test('extreme times and intervals survive bit for bit', async (t) => {
  const extremes = [2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n];
  for (const [type, width] of [
    [new arrow.TimestampNanosecond(), 8],
    [new arrow.DurationSecond(), 8],
    [new arrow.IntervalDayTime(), 8],
    [new arrow.IntervalMonthDayNano(), 16],
  ]) {
    const [data] = rawVector(type, width, extremes).data;
    const pieces = await partition(batchOf(data), roundRobin(3));
    t.deepEqual((await concat(pieces)).toArrow().data.children[0].values, data.values);
  }
});

for (const [name, other] of [
  ['another copy', createRequire(import.meta.url)('apache-arrow')],
  ['another version', oldArrow],
]) {
  test(`tables from ${name} of apache-arrow work`, async (t) => {
    t.not(other.Table, Table);
    const table = new other.Table({
      id: other.makeVector(Int32Array.of(1, 2, 3)),
      word: other.vectorFromArray(['a', null, 'b']),
      list: other.vectorFromArray([[1], [], [2, 3]], new other.List(new other.Field('item', new other.Int32()))),
    });
    for (const input of [table.slice(1), table.batches[0].slice(1)]) {
      const [piece] = await partition(input, hash(['word'], 1));
      for (const copy of [tableFromIPC(piece.toIPC()), tableFromIPC(tableToIPC(new Table(piece.toArrow())))]) {
        t.is(JSON.stringify(copy.toArray()), '[{"id":2,"word":null,"list":[]},{"id":3,"word":"b","list":[2,3]}]');
      }
    }
  });
}

test('a piece carries only its own bytes', async (t) => {
  const words = sequence(50_000).map((i) => `a word that is long enough, number ${i}`);
  for (const type of [new arrow.Utf8View(), new Dictionary(new Utf8(), new Int32())]) {
    const table = tableOf({word: [words, type]});
    const pieces = await partition(table, hash(['word'], 256));
    t.true(sum(pieces.map((piece) => piece.toIPC().length)) < 1.2 * (await PackedTable.from(table)).byteLength);
    t.deepEqual(pieces.flatMap((piece) => valuesOf(piece, 'word')).sort(), words.toSorted());
  }
  t.true((await PackedTable.from(numbered(100_000).slice(50_001, 50_011))).byteLength < 500);
});

test('nesting beyond the limit is refused, in a table and in IPC bytes', async (t) => {
  const nested = (depth) => {
    let data = makeData({type: new Int32()});
    while (--depth > 0) data = makeData({type: new arrow.List(new arrow.Field('item', data.type)), child: data});
    return batchOf(data);
  };
  t.is((await partition(nested(64), single())).length, 1);
  for (const input of [nested(65), arrow.tableToIPC(new arrow.Table(nested(65)))]) {
    await t.throwsAsync(partition(input, single()), {code: 'LIMIT_EXCEEDED', message: /more than 64 deep/});
  }
});

test.serial('keeping one piece of a large view column keeps little memory', async (t) => {
  const [rows, size] = [2 ** 20, 48];
  const views = new Int32Array(rows * 4);
  for (let row = 0; row < rows; row++) views.set([size, 0, 0, row * size], row * 4);
  const type = new arrow.BinaryView();
  const column = makeData({
    type,
    length: rows,
    views: new Uint8Array(views.buffer),
    variadicBuffers: [new Uint8Array(rows * size)],
  });
  const before = addon().poolUsage().inUse;
  const [kept, ...others] = await partition(batchOf(column), roundRobin(256));
  t.is(sum([kept, ...others].map(({byteLength}) => byteLength)), 64 * 2 ** 20);
  for (const piece of others) piece.dispose();
  t.true(addon().poolUsage().inUse - before <= kept.byteLength);
});

function dictionaryOf(words, indices, ordered = false) {
  const type = new Dictionary(new Utf8(), new Int8(), null, ordered);
  return batchOf(makeData({type, data: Int8Array.from(indices), dictionary: vectorFromArray(words, new Utf8())}));
}

const wordsIn = (table) => [...table.toArrow().data.children[0].dictionary];

test('ordered dictionaries keep their order, apart and together', async (t) => {
  const sizes = sequence(100).map((i) => `a size with a long name, number ${99 - i}`);
  const pieces = await partition(dictionaryOf(sizes, sequence(100).reverse(), true), roundRobin(7));
  t.deepEqual(wordsIn(await concat(pieces)), sizes);

  const [partial, full] = [dictionaryOf(['S', 'L'], [1, 0], true), dictionaryOf(['S', 'M', 'L'], [1], true)];
  const merged = await concat([partial, full]);
  t.deepEqual(
    [wordsIn(merged), valuesOf(merged, 'column')],
    [
      ['S', 'M', 'L'],
      ['L', 'S', 'M'],
    ],
  );
  await t.throwsAsync(concat([full, dictionaryOf(['L', 'S'], [0], true)]), {
    code: 'SCHEMA_MISMATCH',
    message: /"column" .* conflict/,
  });
  await t.throwsAsync(ipcOf([partial, full], {format: 'file'}), {code: 'SCHEMA_MISMATCH', message: /"column"/});
});

test('dictionaries that outgrow their indices are widened by concat, and refused by name in a file', async (t) => {
  const lists = ['a', 'b'].map((name) => ['shared', ...sequence(99).map((i) => name + i)]);
  const batches = lists.map((words) => dictionaryOf(words, sequence(100)));
  const all = await concat(batches);
  t.deepEqual(valuesOf(all, 'column'), lists.flat());
  t.deepEqual([String(all.schema.fields[0].type), wordsIn(all).length], ['Dictionary<Int16, Utf8>', 199]);
  t.deepEqual([...tableFromIPC(await ipcOf(batches)).getChild('column')], lists.flat());
  await t.throwsAsync(ipcOf(batches, {format: 'file'}), {code: 'LIMIT_EXCEEDED', message: /"column" has 199 distinct/});
});

test('concat finds the type of a column that starts out as nulls, and names a field that conflicts', async (t) => {
  const [nulls, texts] = [tableOf({a: [[null], new arrow.Null()]}), tableOf({a: [['x'], new Utf8()]})];
  t.deepEqual(valuesOf(await concat([nulls, texts]), 'a'), [null, 'x']);
  await t.throwsAsync(concat([texts, tableOf({a: [[1], new Int32()]})]), {
    code: 'SCHEMA_MISMATCH',
    message: /"a" is Int32, but Utf8/,
  });
});

test('toIPCStream reads its input only as fast as it is read, and closes it when destroyed', async (t) => {
  let pulled = 0;
  let stream;
  const closed = new Promise((resolve) => {
    function* endless() {
      try {
        for (; ; pulled++) yield idsOnly(MiB);
      } finally {
        resolve();
      }
    }
    stream = toIPCStream(endless());
  });
  let bytes = 0;
  for await (const chunk of stream) if ((bytes += chunk.length) > 3 * MiB) break;
  await closed;
  t.true(pulled < 6);
});

test('inconsistent columns are CORRUPT_DATA, by field', async (t) => {
  const text = (valueOffsets) => makeData({type: new Utf8(), length: 3, valueOffsets, data: Buffer.from('abc')});
  const view = (words) =>
    makeData({
      type: new arrow.Utf8View(),
      length: 1,
      views: new Uint8Array(Int32Array.from(words).buffer),
      variadicBuffers: [new Uint8Array(20)],
    });
  const [child] = vectorFromArray([1, 2], new Int32()).data;
  const item = new Field('item', new Int32());
  for (const [data, message] of [
    [text([0, 2, 1, 3]), /run backwards/],
    [text([0, 1, 2, 4]), /outside its data/],
    [text([-1, 1, 2, 3]), /outside its data/],
    [text([0, 1]), /too short/],
    [view([13, 0, 0, 8]), /view that points outside/],
    [view([13, 0, 1, 0]), /view that points outside/],
    [makeData({type: new Int32(), length: 9, data: Int32Array.of(1)}), /too short/],
    [makeData({type: new arrow.List(item), length: 1, valueOffsets: [0, 3], child}), /outside its data/],
    [makeData({type: new arrow.FixedSizeList(2, item), length: 2, child}), /shorter than its parent/],
    [makeData({type: new arrow.SparseUnion([4], [item]), length: 2, typeIds: [4, 5], children: [child]}), /type code/],
    [
      makeData({
        type: new arrow.DenseUnion([4], [item]),
        length: 2,
        typeIds: [4, 4],
        valueOffsets: [0, 2],
        children: [child],
      }),
      /outside its children/,
    ],
    [dictionaryOf(['a'], [0, 1]).data.children[0], /outside its dictionary/],
    [dictionaryOf(['a'], [-1]).data.children[0], /outside its dictionary/],
  ]) {
    const error = await t.throwsAsync(partition(batchOf(data), roundRobin(2)), {code: 'CORRUPT_DATA', message});
    t.regex(error.message, /^field "column/);
  }
});

test('a damaged string far into a batch is found before anything follows it, whatever its part in the job', async (t) => {
  const rows = 200_000;
  const valueOffsets = Int32Array.from({length: rows + 1}, (_, row) => 2 * row + (row % 2));
  const plain = {type: new Utf8(), length: rows, valueOffsets, data: new Uint8Array(2 * rows)};
  const words = Int32Array.from({length: 4 * rows}, (_, i) => (i % 4 === 0 ? 13 : 0));
  const views = new Uint8Array(words.buffer);
  const viewed = {type: new arrow.Utf8View(), length: rows, views, variadicBuffers: [new Uint8Array(20)]};
  valueOffsets[rows - 5] = words[4 * (rows - 5) + 3] = 2 ** 31 - 1;
  for (const batch of [batchOf(makeData(plain)), batchOf(makeData(viewed))]) {
    const byText = hash([batch.schema.fields[0].name], 3);
    for (const partitioning of [roundRobin(3), roundRobin(300), byText, single()])
      await t.throwsAsync(partition(batch, partitioning), {
        code: 'CORRUPT_DATA',
        message: /backwards|outside its data/,
      });
  }
});

test('a write that is weighed at a damaged offset is CORRUPT_DATA', async (t) => {
  const rows = 2 ** 18;
  const valueOffsets = BigInt64Array.from({length: rows + 1}, (_, row) => BigInt(20 * row + (row % 2)));
  for (let row = rows / 64; row < rows; row += rows / 64) valueOffsets[row] = -(2n ** 63n);
  const data = makeData({type: new arrow.LargeUtf8(), length: rows, valueOffsets, data: new Uint8Array(20 * rows)});
  const {output} = await exchangeFor(t, {memoryLimit: 4 * MiB});
  await t.throwsAsync(output({partitioning: roundRobin(3)}).write(batchOf(data)), {code: 'CORRUPT_DATA'});
});

test('IPC data that is cut off anywhere is CORRUPT_DATA, and altered data never crashes or hangs', async (t) => {
  const table = numbered(20).assign(
    tableOf({
      word: [sequence(20).map((i) => `w${i % 3}`), new Dictionary(new Utf8(), new Int8())],
      list: [
        sequence(20).map((i) => [`a view of some length ${i}`]),
        new arrow.List(new Field('item', new arrow.Utf8View())),
      ],
    }),
  );
  for (const format of ['stream', 'file']) {
    const bytes = await ipcOf([table, table], {format});
    for (let length = 0; length < bytes.length; length += 4) {
      await t.throwsAsync(partition(bytes.subarray(0, length), single()), {code: 'CORRUPT_DATA'});
    }
    const edits = fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.constantFrom(0, 1, 2, 8, 0x7f, 0x80, 0xff)), {
      minLength: 1,
      maxLength: 4,
    });
    const property = fc.asyncProperty(fc.noBias(edits), async (changes) => {
      const altered = Buffer.from(bytes);
      for (const [at, value] of changes) altered[at] = value;
      const outcome = await partition(altered, roundRobin(3)).then(
        (pieces) => pieces.map((piece) => piece.toIPC()) && 'read',
        (error) => error,
      );
      t.true(
        outcome === 'read' || ['CORRUPT_DATA', 'UNSUPPORTED', 'LIMIT_EXCEEDED'].includes(outcome.code),
        outcome.stack,
      );
    });
    await fc.assert(property, {numRuns: Number(process.env.FUZZ_RUNS ?? 2000)});
  }
  const stream = await ipcOf(table);
  await t.throwsAsync(concat(Buffer.concat([stream, stream])), {code: 'CORRUPT_DATA', message: /goes on after/});
});

test("a sparse union from apache-arrow's builder, whose children end early, survives", async (t) => {
  const fields = [
    new Field('n', new Int32(), true),
    new Field('s', new Utf8(), true),
    new Field('b', new arrow.Bool(), true),
  ];
  const valueToChildTypeId = (builder, value) => ['number', 'string', 'boolean'].indexOf(typeof value);
  const builder = arrow.makeBuilder({type: new arrow.SparseUnion([0, 1, 2], fields), valueToChildTypeId});
  const values = [true, 'a', 1, 'bc', 2, 3, 4, 5, 6, 7];
  for (const value of values) builder.append(value);
  const pieces = await partition(batchOf(builder.finish().flush()), roundRobin(2));
  t.deepEqual(
    pieces.map((piece) => valuesOf(piece, 'column')),
    [0, 1].map((p) => values.filter((_, row) => row % 2 === p)),
  );
});

test('batches that share a large dictionary do not each carry all of it', async (t) => {
  const words = sequence(20_000).map((i) => `a word that is long enough, number ${i}`);
  const table = tableOf({word: [words, new Dictionary(new Utf8(), new Int32())]});
  const bytes = await ipcOf(sequence(100).map((i) => table.slice(i * 200, (i + 1) * 200)));
  t.true(bytes.length < 1.2 * (await PackedTable.from(table)).byteLength);
  t.deepEqual(valuesOf(await concat(bytes), 'word'), words);
});

test('a batch that is large enough for several threads, with strings of one size, gives the same as its slices', async (t) => {
  const rows = 600_000;
  const ids = new Int32Array(rows).map((_, row) => row);
  const nullBitmap = new Uint8Array(rows / 8).map((_, i) => 255 - (i % 3));
  const text = (size, isRagged) => {
    const valueOffsets = new Int32Array(rows + 1).map((_, row) => row * size);
    // One string longer and its neighbour shorter, in every slice, so that their total gives nothing away.
    if (isRagged) for (let row = 11; row < rows; row += 1000) valueOffsets[row]++;
    const data = new Uint8Array(rows * size).map((_, i) => 48 + ((i * 7919) % 75));
    return arrow.makeVector(arrow.makeData({type: new arrow.Utf8(), length: rows, valueOffsets, data, nullBitmap}));
  };
  const sizes = [1, 2, 3, 7, 8, 9];
  const columns = Object.fromEntries(sizes.map((size) => [`size ${size}`, text(size)]));
  const table = new arrow.Table({id: arrow.makeVector(ids), ragged: text(3, true), ...columns}).slice(5);
  const slices = Array.from({length: 6}, (_, i) => table.slice(i * 100_000, (i + 1) * 100_000));
  // Views take none of the paths for strings of one size.
  const asViews = table.schema.fields.map((field, i) => (i > 0 ? field.clone({type: new arrow.Utf8View()}) : field));
  const viewsOf = (input) => concat([new arrow.Table(new arrow.Schema(asViews)), input]);
  const plain = await Promise.all(slices.map(viewsOf));
  for (const partitioning of [hash(['size 3', 'size 1', 'size 2', 'ragged', 'size 9'], 5), roundRobin(5)]) {
    const expected = await Promise.all(plain.map((slice) => partition(slice, partitioning)));
    for (const [p, piece] of (await partition(table, partitioning)).entries()) {
      // Twice, since only a copy of views drops the bytes that lie under nulls.
      const ours = await viewsOf(await viewsOf(piece));
      const theirs = await concat(expected.map((pieces) => pieces[p]));
      t.true(ours.toIPC().equals(theirs.toIPC()));
    }
  }
});
