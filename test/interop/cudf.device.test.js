// The node-rapids adapter, against a stand-in for each of its two layouts.
import {Caller, cuda, deviceUsage, isEmulated, onDevice} from '../support/helpers/device.js';
import {setImmediate} from 'node:timers/promises';
import {pathToFileURL} from 'node:url';
import * as arrow from 'apache-arrow';
import {Dictionary, Field, Int32, List, makeData, makeVector, Struct, Table, Utf8, Vector} from 'apache-arrow';
import test from 'ava';
import {concat, hash, partition, roundRobin} from 'gpu-exchange';
import {fromDataFrame, toDataFrame} from 'gpu-exchange/cudf';
import {AS_SLICE, collectAll} from '../../dist/internals.js';
import {standIn} from '../support/helpers/cudf-stand-in.js';
import {cli, fromRoot} from '../support/helpers/processes.js';
import {idsOnly, MiB, nameOf, numbered, sequence, tableOf} from '../support/helpers/tables.js';

// Every buffer then has bounds that the emulator, or compute-sanitizer, can see.
process.env.GPU_EXCHANGE_SLABS = 'off';

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v, k)]));
const valuesIn = (frame) => Object.fromEntries(frame.names.map((name) => [name, [...frame.get(name)]]));
const keysIn = (column) => column.getChild(1).read();
const frameOf = (cudf, columns) =>
  new cudf.DataFrame(mapValues(columns, ([data, type]) => cudf.Series.new({type, data})));

function plain(value) {
  if (value instanceof Vector) return Array.from(value, plain);
  return value?.toJSON ? mapValues(value.toJSON(), plain) : value;
}

/** Timestamps are read as the integers that they are stored as. */
async function valuesOnHost(input) {
  const batch = (await (await concat(input)).toHost()).toArrow();
  const valuesOf = (vector) =>
    arrow.DataType.isTimestamp(vector.type) || arrow.DataType.isDate(vector.type)
      ? sequence(vector.length).map((i) => (vector.isValid(i) ? vector.data[0].values[i] : null))
      : plain(vector);
  return Object.fromEntries(batch.schema.fields.map(({name}) => [name, valuesOf(batch.getChild(name))]));
}

/** Values and a type for each column, with nulls at every depth. */
function everyType(cudf, rows) {
  let period = 2;
  const column = (type, valueAt) => {
    const gap = 3 + (period++ % 5);
    return [sequence(rows).map((i) => (i % gap === 1 ? null : valueAt(i))), type];
  };
  const listOf = (type) => new cudf.List({name: 'element', type});
  const point = new cudf.Struct([
    {name: 'x', type: new cudf.Int16()},
    {name: 'tags', type: listOf(new cudf.Utf8String())},
    {name: 'on', type: new cudf.Bool8()},
  ]);
  const columns = {
    id: [sequence(rows), new cudf.Int32()],
    flag: column(new cudf.Bool8(), (i) => i % 3 === 0),
    text: column(new cudf.Utf8String(), (i) => 'é€x'.repeat(i % 7)),
    blank: column(new cudf.Utf8String(), () => ''),
    nothing: column(new cudf.Float64(), () => null),
    day: column(new cudf.TimestampDay(), (i) => i - 5),
    lists: column(listOf(listOf(new cudf.Int32())), (i) => sequence(i % 4).map((k) => (k === 2 ? null : [i, null]))),
    hollow: column(listOf(new cudf.Utf8String()), () => []),
    point: column(point, (i) => ({x: i % 2 ? null : i, tags: [nameOf(i)], on: i % 4 === 0})),
    label: column(new cudf.Categorical(new cudf.Utf8String()), (i) => `label ${(i * 7) % 23}`),
    codes: column(listOf(new cudf.Categorical(new cudf.Int64())), (i) => [BigInt(5 - (i % 11))]),
  };
  for (const name of ['Int8', 'Int16', 'Uint8', 'Uint16', 'Uint32', 'Float32'])
    columns[name] = column(new cudf[name](), (i) => i % 100);
  for (const name of ['Int64', 'Uint64', 'TimestampSecond', 'TimestampMillisecond', 'TimestampNanosecond'])
    columns[name] = column(new cudf[name](), (i) => BigInt(i) << 40n);
  return columns;
}

const childrenOf = (column) => sequence(column.numChildren).map((i) => column.getChild(i));

/** A column that shares the buffers of `column`. */
const viewOf = (cudf, column, changes) =>
  new cudf.Column({...column, nullMask: column.mask, nullCount: -1, children: childrenOf(column), ...changes});

const frameOfColumns = (cudf, columns) => new cudf.DataFrame(mapValues(columns, cudf.Series.new));

for (const version of ['22.12', '26.04']) {
  const cudf = standIn(version);

  test.serial(`${version}: every type goes out of a DataFrame and comes back, also without rows`, async (t) => {
    for (const rows of [0, 1, 600]) {
      const columns = everyType(cudf, rows);
      const expected = mapValues(columns, ([values]) => values);
      const input = fromDataFrame(frameOf(cudf, columns));
      t.deepEqual(await valuesOnHost(input), expected);
      const frame = await toDataFrame(cudf, input);
      t.deepEqual(valuesIn(frame), expected);
      t.is(String(fromDataFrame(frame).schema), String(input.schema));
      for (const [name, [, type]] of Object.entries(columns))
        t.true(frame.get(name)._col.type instanceof type.constructor);
    }
  });

  test.serial(`${version}: sliced columns, whose null counts are wrong`, async (t) => {
    const columns = everyType(cudf, 100);
    const whole = frameOf(cudf, columns);
    for (const [offset, length] of [
      [1, 1],
      [2, 1],
      [13, 70],
      [100, 0],
    ]) {
      const frame = frameOfColumns(
        cudf,
        mapValues(columns, (_, name) => viewOf(cudf, whole.get(name)._col, {offset, length})),
      );
      const expected = mapValues(columns, ([values]) => values.slice(offset, offset + length));
      t.deepEqual(await valuesOnHost(fromDataFrame(frame)), expected);
      t.deepEqual(valuesIn(await toDataFrame(cudf, fromDataFrame(frame))), expected);
    }
  });

  test.serial(`${version}: the pieces of a partitioning make one frame, from device and host alike`, async (t) => {
    const columns = everyType(cudf, 300);
    const pieces = await partition(fromDataFrame(frameOf(cudf, columns)), hash(['text'], 9));
    const {id, ...rest} = valuesIn(await toDataFrame(cudf, [await pieces[0].toHost(), ...pieces.slice(1)]));
    t.deepEqual(id, (await valuesOnHost(pieces)).id);
    t.is(id.length, 300);
    t.deepEqual(
      rest,
      mapValues(rest, (_, name) => id.map((row) => columns[name][0][row])),
    );
  });

  test.serial(`${version}: nulls become empty, and a struct's reach its fields`, async (t) => {
    const nullBitmap = Uint8Array.of(0b101);
    const withNull = (values, type) => {
      const [data] = arrow.vectorFromArray(values, type).data;
      return data.clone(type, 0, 3, 1, {...data.buffers, [arrow.BufferType.VALIDITY]: nullBitmap});
    };
    const list = new List(new Field('item', new Utf8()));
    const inner = new Struct([new Field('words', list), new Field('n', new Int32())]);
    const rows = ['a', 'b', 'c'].map((word, n) => ({inner: {words: [word], n}}));
    const table = new Table({
      text: new Vector([withNull(['a', 'hidden', 'c'], new Utf8())]),
      words: new Vector([withNull([['a'], ['hidden'], ['c']], list)]),
      outer: new Vector([withNull(rows, new Struct([new Field('inner', inner)]))]),
    });
    t.deepEqual(valuesIn(await toDataFrame(cudf, table)), {
      text: ['a', null, 'c'],
      words: [['a'], null, ['c']],
      outer: [rows[0], null, rows[2]],
    });
  });

  test.serial(`${version}: other encodings are converted`, async (t) => {
    const words = ['a word that is too long to be inline', null, 'short'];
    const lists = makeData({
      type: new arrow.LargeList(new Field('item', new Int32())),
      length: 3,
      valueOffsets: BigInt64Array.of(0n, 2n, 2n, 3n),
      child: makeVector(Int32Array.of(1, 2, 3)).data[0],
    });
    const table = tableOf({
      view: [words, new arrow.Utf8View()],
      large: [words, new arrow.LargeUtf8()],
      narrow: [words, new Dictionary(new arrow.LargeUtf8(), new arrow.Int8())],
      date: [[0, null, 86_400_000], new arrow.DateMillisecond()],
    }).assign(new Table({lists: new Vector([lists])}));
    t.deepEqual(valuesIn(await toDataFrame(cudf, await onDevice(table))), {
      view: words,
      large: words,
      narrow: words,
      date: [0n, null, 86_400_000n],
      lists: [[1, 2], [], [3]],
    });
    const types = [new arrow.Null(), new Dictionary(new Utf8(), new Int32()), new Utf8()];
    const mixed = types.map((type, i) => tableOf({word: [i === 0 ? [null] : words, type]}));
    t.deepEqual(valuesIn(await toDataFrame(cudf, mixed)), {word: [null, ...words, ...words]});
  });

  const encoded = (keys, type, isOrdered = false) => {
    const dictionary = arrow.vectorFromArray(keys, type);
    const data = Int8Array.from(sequence(keys.length));
    const encoding = new Dictionary(type, new arrow.Int8(), 0, isOrdered);
    return new Table({key: new Vector([makeData({type: encoding, data, dictionary})])});
  };

  test.serial(`${version}: dictionary keys are unified, sorted and distinct`, async (t) => {
    const cases = [
      [
        new Utf8(),
        [
          ['😀', 'b', 'ﬁ', 'b'],
          ['', 'b', 'a'],
        ],
        ['', 'a', 'b', 'ﬁ', '😀'],
      ],
      [new arrow.Float32(), [[NaN, 2, -Infinity, -1]], [-Infinity, -1, 2, NaN]],
      [new arrow.Int16(), [[300, -2], [1]], [-2, 1, 300]],
      [new arrow.Uint64(), [[2n ** 63n, 1n]], [1n, 2n ** 63n]],
      [new arrow.Bool(), [[true, false, true]], [false, true]],
      [new Int32(), [sequence(100, 100), sequence(100)], sequence(200)],
    ];
    for (const [type, inputs, keys] of cases) {
      const frame = await toDataFrame(
        cudf,
        inputs.map((each) => encoded(each, type)),
      );
      t.deepEqual(valuesIn(frame), {key: inputs.flat()});
      t.deepEqual(keysIn(frame.get('key')._col), keys);
    }
    const refused = (table, message) => t.throwsAsync(toDataFrame(cudf, table), {code: 'UNSUPPORTED', message});
    await refused(encoded(['a', null], new Utf8()), /"key" has a null in its dictionary/);
    await refused(encoded([0, -0], new arrow.Float64()), /"key" has two zeros/);
  });

  test.serial(`${version}: an ordered dictionary keeps its order, or is refused`, async (t) => {
    const convert = async (keys) => (await toDataFrame(cudf, encoded(keys, new Utf8(), true))).get('key')._col;
    t.true((await convert(['a', 'b'])).type.isOrdered);
    const sizes = ['small', 'medium', 'large'];
    if (version === '26.04') t.deepEqual(keysIn(await convert(sizes)), sizes);
    else await t.throwsAsync(convert(sizes), {code: 'UNSUPPORTED', message: /"key" is an ordered dictionary/});
  });
}

const cudf = standIn('26.04');
const numberedValues = (count) => ({id: sequence(count), name: sequence(count).map(nameOf)});

test.serial("libcudf's results have plain types, fields without names, and may have 64-bit offsets", async (t) => {
  const columnOf = (type, data) => cudf.Series.new({type, data})._col;
  const text = columnOf({typeId: 5}, ['ab', null, 'c']);
  const offsets = viewOf(cudf, columnOf(new cudf.Int64(), [99n, 0n, 2n, 2n, 3n]), {offset: 1, length: 4});
  const fields = [{type: {typeId: 6}}, {type: {typeId: 10, unit: 2}}];
  const input = fromDataFrame(
    frameOfColumns(cudf, {
      text: viewOf(cudf, text, {children: [offsets]}),
      pair: columnOf({typeId: 13, children: fields}, [[true, 1000n], null, [false, null]]),
    }),
  );
  t.is(input.schema.fields.join(', '), 'text: LargeUtf8, pair: Struct<{0:Bool, 1:Timestamp<MICROSECOND>}>');
  t.deepEqual(valuesIn(await toDataFrame(cudf, input)), {
    text: ['ab', null, 'c'],
    pair: [{0: true, 1: 1000n}, null, {0: false, 1: null}],
  });
  const bare = frameOfColumns(cudf, {items: columnOf({typeId: 12, children: [undefined]}, [])});
  t.is((await concat(fromDataFrame(bare))).schema.fields.join(), 'items: List<Null>');
});

test.serial("the frame's buffers live as long as its table or a slice of it", async (t) => {
  const holders = [];
  const buffer = (() => {
    const frame = frameOf(cudf, {id: [[1], new cudf.Int32()]});
    holders.push(fromDataFrame(frame), fromDataFrame(frame)[AS_SLICE]());
    return new WeakRef(frame.get('id')._col.data);
  })();
  for (const isAlive of [true, true, false]) {
    await setImmediate();
    await collectAll();
    t.is(buffer.deref() !== undefined, isAlive);
    holders.shift();
  }
});

test.serial('toDataFrame makes no copy of its own, of any number of tables', async (t) => {
  const [counted, caller] = [standIn('26.04'), new Caller()];
  const inputs = [
    await onDevice(idsOnly(MiB)),
    caller.table(idsOnly(MiB, MiB / 4)),
    await onDevice(idsOnly(MiB, MiB / 2)),
  ];
  await toDataFrame(counted, numbered(1));
  await collectAll();
  const copied = () => (isEmulated ? cuda.count('copiedToHost') + cuda.count('copiedToDevice') : 0);
  const before = {inUse: deviceUsage().inUse, copied: copied(), buffers: counted.controls.live.size};
  let mostInUse = 0;
  const sample = () => (mostInUse = Math.max(mostInUse, deviceUsage().inUse));
  counted.controls.beforeAllocation = sample;
  const sampler = setInterval(sample, 1);
  const frame = await toDataFrame(counted, inputs).finally(() => clearInterval(sampler));

  t.true(mostInUse - before.inUse < MiB / 4);
  t.true(copied() - before.copied < 16_384);
  t.is(counted.controls.live.size - before.buffers, 1);
  const ids = [...frame.get('id')];
  t.true(ids.length === (3 * MiB) / 4 && ids.every((id, row) => id === row));
  caller.free();
});

test.serial("an iterable's item may be overwritten or disposed of once the next is pulled", async (t) => {
  async function* reusing() {
    const caller = new Caller();
    const borrowed = caller.table(numbered(100));
    yield borrowed;
    cuda.fill(borrowed.columns[0].buffers[1].ptr, 0xff, 400, caller.stream);
    cuda.synchronize(caller.stream);
    const packed = await onDevice(numbered(100, 100));
    yield packed;
    packed.dispose();
    const onHost = numbered(100, 200);
    yield onHost;
    onHost.getChild('id').data[0].values.fill(-1);
  }
  t.deepEqual(valuesIn(await toDataFrame(cudf, reusing())), numberedValues(300));
});

test.serial('input without rows keeps its schema, and input without a schema gives no columns', async (t) => {
  const stream = {async *[Symbol.asyncIterator]() {}, schema: async () => numbered(1).schema};
  t.deepEqual(valuesIn(await toDataFrame(cudf, stream)), {id: [], name: []});
  t.deepEqual((await toDataFrame(cudf, [])).names, []);
});

(cuda.deviceCount() > 1 ? test.serial : test.skip)("the frame is made on node-rapids' current device", async (t) => {
  const [table, first] = [await onDevice(numbered(50)), frameOf(cudf, {a: [sequence(50), new cudf.Int8()]})];
  cuda.setDevice(1);
  t.teardown(() => cuda.setDevice(0));
  const frame = await toDataFrame(cudf, table);
  t.deepEqual(valuesIn(frame), numberedValues(50));
  t.is(fromDataFrame(frame).device, 1);
  t.throws(() => fromDataFrame(new cudf.DataFrame({a: first.get('a'), id: frame.get('id')})), {
    code: 'INVALID_ARGUMENT',
    message: 'field "id" is on device 1, but others are on 0',
  });
});

test.serial('toDataFrame names what node-rapids cannot hold', async (t) => {
  const item = (type) => new Field('item', type, true);
  const lacking = [
    ...[new arrow.Null(), new arrow.Binary(), new arrow.Float16(), new arrow.Decimal(2, 9, 128)],
    ...[new arrow.DurationSecond(), new arrow.TimeSecond(), new arrow.FixedSizeList(2, item(new Int32()))],
    new Dictionary(new List(item(new Int32())), new Int32()),
  ];
  for (const type of lacking) {
    await t.throwsAsync(toDataFrame(cudf, new Table(new arrow.Schema([new Field('odd', new Struct([item(type)]))]))), {
      code: 'UNSUPPORTED',
      message: /^field "odd.item" is .*, which node-rapids has no type for$/,
    });
  }
  const tall = {schema: new arrow.Schema([]), numRows: 2 ** 30, columns: [], device: 0, stream: 0n};
  await t.throwsAsync(toDataFrame(cudf, [tall, tall]), {code: 'LIMIT_EXCEEDED', message: /2147483647 rows/});
  await t.throwsAsync(toDataFrame(cudf, [numbered(1), idsOnly(4)]), {code: 'SCHEMA_MISMATCH', message: /"name"/});
  await t.throwsAsync(toDataFrame({}, numbered(1)), {code: 'INVALID_ARGUMENT', message: /@rapidsai\/cudf module/});
});

test.serial('when node-rapids runs out of memory, the buffers so far are given back', async (t) => {
  const full = standIn('22.12');
  await toDataFrame(full, numbered(1));
  const {size} = full.controls.live;
  full.controls.beforeAllocation = () => {
    if (full.controls.live.size === size + 2) throw new Error('std::bad_alloc: out_of_memory');
  };
  await t.throwsAsync(toDataFrame(full, numbered(10)), {code: 'OUT_OF_MEMORY', message: /for field "name"/});
  t.is(full.controls.live.size, size);
});

test.serial('fromDataFrame refuses what is not a live DataFrame', async (t) => {
  t.throws(() => fromDataFrame(numbered(1)), {code: 'INVALID_ARGUMENT', message: /a node-rapids DataFrame/});
  const odd = frameOf(cudf, {odd: [[], {typeId: 7}]});
  t.throws(() => fromDataFrame(odd), {code: 'UNSUPPORTED', message: /field "odd"/});

  const frame = frameOf(cudf, {id: [[1, 2], new cudf.Int32()]});
  const input = fromDataFrame(frame);
  frame.get('id')._col.data.dispose();
  const closed = {code: 'CLOSED', message: 'field "id" of the DataFrame has been disposed'};
  await t.throwsAsync(partition(input, roundRobin(2)), closed);
  t.throws(() => fromDataFrame(frame), closed);
});

test.serial('the example shuffles DataFrames between two ranks', async (t) => {
  const preload = `--import=${pathToFileURL(fromRoot('test/support/programs/cudf-in-place.js'))}`;
  const {status, stdout, stderr} = await cli([
    'run',
    '-n',
    2,
    '--',
    process.execPath,
    preload,
    fromRoot('examples/cudf.js'),
  ]);
  t.is(status, 0, stderr);
  const counts = [...stdout.matchAll(/(\d+) rows of (\d+) customers/g)].map((match) => match.slice(1).map(Number));
  t.deepEqual(
    [0, 1].map((i) => counts[0][i] + counts[1][i]),
    [2000, 100],
  );
});
