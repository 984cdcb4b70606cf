// Servers, outputs and readers within one process, over each kind of link.
import {
  Dictionary,
  Field,
  Float64,
  Int32,
  Int8,
  LargeUtf8,
  Null,
  Schema,
  Table,
  tableToIPC,
  Utf8,
  Utf8View,
} from 'apache-arrow';
import test from 'ava';
import {
  arbitrary,
  broadcast,
  byColumn,
  concat,
  ExchangeClient,
  hash,
  PackedTable,
  partition,
  roundRobin,
} from 'gpu-exchange';
import {exchangeFor, hasSettled, TRANSPORTS, until, writeAll} from '../support/helpers/exchange.js';
import {
  collect,
  idsOf,
  idsOnly,
  KiB,
  MiB,
  numbered,
  readIds,
  sequence,
  tableOf,
  valuesOf,
} from '../support/helpers/tables.js';

for (const [transport, name] of Object.entries(TRANSPORTS)) {
  test(`${name}: each partition gets its rows, in the order of concurrent writes`, async (t) => {
    const {output, read, consumer, producer} = await exchangeFor(t, {transport});
    const partitioning = hash(['name'], 3);
    const sources = sequence(3).map((p) => read({partition: p}));
    const reading = Promise.all(sources.map(readIds));
    const out = output({partitioning});
    async function* slowly() {
      yield numbered(5, 60_000);
      await new Promise(setImmediate);
      yield tableToIPC(numbered(5, 60_005));
    }
    await Promise.all([out.write(numbered(60_000)), out.write(slowly()), out.write([numbered(90, 60_010)]), out.end()]);

    const expected = await partition(numbered(60_100), partitioning);
    t.deepEqual(await reading, expected.map(idsOf));
    await out.delivered();
    t.like(out.stats(), {rows: 60_100, spilledBytes: 0, partitions: expected.map(({numRows}) => ({rows: numRows}))});
    for (const [p, source] of sources.entries()) {
      const {rows, tables, bytes} = out.stats().partitions[p];
      t.like(source.stats(), {rows, tables, bytes, bufferedBytes: 0});
    }
    t.like(consumer.stats().peers, [{address: producer.address, transport: name}]);
    t.true(consumer.stats().peers[0].bytesReceived > out.stats().bytes);
    t.true(producer.stats().peers[0].bytesSent > out.stats().bytes);
  });

  test(`${name}: empty partitions end with their schema, and rows without columns stay rows`, async (t) => {
    const {output, read} = await exchangeFor(t, {transport});
    await writeAll(output({partitioning: hash(['id'], 2)}), numbered(0));
    const source = read({partition: 1});
    t.deepEqual(await collect(source), []);
    t.deepEqual((await source.schema()).names, ['id', 'name']);
    t.deepEqual((await concat(source)).schema.names, ['id', 'name']);

    await writeAll(output({taskId: 'bare'}), numbered(5).batches[0].select([]));
    t.like(await concat(read({taskId: 'bare'})), {numRows: 5, schema: {fields: {length: 0}}});
  });

  test(`${name}: a reader that leaves stops no other, and its writes are dropped`, async (t) => {
    const {output, read} = await exchangeFor(t, {transport, memoryLimit: 2 * MiB});
    const out = output({partitioning: roundRobin(3)});
    const options = {bufferBytes: 256 * KiB};
    const breaking = (async () => {
      for await (const table of read({partition: 0, ...options})) return table.numRows > 0;
    })();
    const throwing = t.throwsAsync(async () => {
      for await (const table of read({partition: 1, ...options})) throw new Error(`no use for ${table.numRows} rows`);
    });
    const staying = readIds(read({partition: 2, ...options}));
    await writeAll(out, idsOnly(12 * MiB));
    t.true((await staying).every((id, row) => id === row * 3 + 2));
    t.is((await staying).length, MiB);
    await Promise.all([breaking, throwing, out.delivered()]);
    t.false(out.signal.aborted);
  });

  test(`${name}: eight senders and a paused reader stay within both budgets`, async (t) => {
    const {consumer, output, source} = await exchangeFor(t, {transport, memoryLimit: 4 * MiB, spill: false});
    const outputs = sequence(8).map((i) => output({taskId: `t${i}`}));
    const client = new ExchangeClient(consumer, {
      partition: 0,
      bufferBytes: 3 * MiB,
      sources: sequence(8).map((i) => source(`t${i}`)),
    });
    const writing = Promise.all(outputs.map((out) => writeAll(out, idsOnly(6 * MiB))));
    await until(() => client.stats().bufferedBytes > 2 * MiB && outputs.every((out) => out.stats().blockedTime > 20));
    t.false(await hasSettled(writing));
    // Beyond the limit, each output may hold a ration of a 64th of it.
    t.true(outputs.reduce((total, out) => total + out.stats().bufferedBytes, 0) <= 4 * MiB + 8 * 64 * KiB);

    for await (const table of client) table.dispose();
    await writing;
    t.true(client.stats().peakBufferedBytes <= 3 * MiB);
    t.deepEqual(
      client.stats().sources.map(({rows}) => rows),
      Array(8).fill(1.5 * MiB),
    );
  });

  test(`${name}: once write settles the caller's memory is free, and a received table outlives everything`, async (t) => {
    const {output, read, producer, consumer} = await exchangeFor(t, {transport});
    const out = output();
    const expected = [];
    for (const bytes of [64, MiB]) {
      const table = idsOnly(bytes);
      const packed = await PackedTable.from(table);
      const viewed = await PackedTable.from(table);
      const view = viewed.toArrow().getChild('id').toArray();
      await out.write([table, packed, viewed]);
      for (let copy = 0; copy < 3; copy++) expected.push(sequence(bytes / 4));
      table.getChild('id').toArray().fill(-1);
      view.fill(-1);
      packed.dispose();
    }
    function* reusing() {
      const table = idsOnly(64);
      for (let i = 0; i < 3; i++) {
        table.getChild('id').toArray().fill(i);
        expected.push(Array(16).fill(i));
        yield table;
      }
    }
    await writeAll(out, reusing());
    const tables = await collect(read());
    await Promise.all([producer.close(), consumer.close()]);
    t.is(idsOf(tables).join(), expected.join());
  });
}

test('small writes are gathered', async (t) => {
  const {output, read} = await exchangeFor(t);
  await writeAll(
    output(),
    sequence(2000).map((i) => numbered(2, i * 2)),
  );
  const gathered = await collect(read());
  t.deepEqual(idsOf(gathered), sequence(4000));
  t.true(gathered.length < 10);
});

for (const [memoryLimit, largest] of [
  [48 * MiB, 1.6 * MiB],
  [256 * MiB, 4.6 * MiB],
]) {
  test(`a hot key arrives as several tables, under a limit of ${memoryLimit}`, async (t) => {
    const {output, read} = await exchangeFor(t, {memoryLimit});
    const hot = idsOnly(24 * MiB);
    hot.getChild('id').toArray().fill(7);
    await writeAll(output({partitioning: hash(['id'], 16)}), hot);
    const pieces = (await Promise.all(sequence(16).map((partition) => collect(read({partition}))))).flat();
    t.is(new Set(pieces.map((piece) => piece.partition)).size, 1);
    t.is(
      pieces.reduce((rows, piece) => rows + piece.numRows, 0),
      hot.numRows,
    );
    t.true(pieces.every((piece) => piece.byteLength <= largest));
  });
}

test('a packed table goes whole up to an eighth of the limit, and is split above', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 64 * MiB});
  await writeAll(output(), await Promise.all([8 * MiB, 9 * MiB].map((bytes) => PackedTable.from(idsOnly(bytes)))));
  const [whole, ...pieces] = (await collect(read())).map(({byteLength}) => byteLength);
  t.is(whole, 8 * MiB);
  t.true(pieces.length >= 5 && pieces.every((bytes) => bytes <= 2.1 * MiB));
});

test('rows of very uneven size keep to the limit, and one larger than both budgets still goes through', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: MiB});
  const values = [...Array(20_000).fill('x'), ...Array(40).fill('y'.repeat(100 * KiB))];
  const out = output();
  const [received] = await Promise.all([concat(read()), writeAll(out, tableOf({text: [values, new Utf8()]}))]);
  t.deepEqual(valuesOf(received, 'text'), values);
  t.true(out.stats().peakBufferedBytes <= 1.1 * MiB);

  const huge = ['a', 'z'.repeat(3 * MiB), 'b'];
  const reading = concat(read({taskId: 'huge', bufferBytes: KiB}));
  await writeAll(output({taskId: 'huge'}), tableOf({text: [huge, new Utf8()]}));
  t.deepEqual(valuesOf(await reading, 'text'), huge);
});

test('the limit holds for thousands of partitions', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: MiB});
  const out = output({partitioning: hash(['id'], 3000)});
  const reading = Promise.all(sequence(3000).map((p) => readIds(read({partition: p}))));
  await writeAll(out, numbered(20_000));
  t.deepEqual(
    (await reading).flat().sort((a, b) => a - b),
    sequence(20_000),
  );
  t.true(out.stats().peakBufferedBytes <= MiB);
});

test('a waiting reader gets a lone small write before the end', async (t) => {
  const {output, read} = await exchangeFor(t);
  const out = output();
  await out.write(numbered(1));
  const tables = read()[Symbol.asyncIterator]();
  t.deepEqual(idsOf((await tables.next()).value), [0]);
  await out.write(numbered(1, 1));
  t.deepEqual(idsOf((await tables.next()).value), [1]);
});

test('a broadcast is packed and counted once, and each reader has its own copy', async (t) => {
  const {output, read} = await exchangeFor(t);
  const out = output({partitioning: broadcast(3)});
  await writeAll(out, idsOnly(MiB));
  t.like(out.stats(), {rows: MiB / 4, tables: 1, bytes: MiB, bufferedBytes: MiB});
  for (const p of sequence(3)) {
    const [table] = await collect(read({partition: p}));
    t.is(table.partition, p);
    t.is(valuesOf(table, 'id')[5], 5);
    table.toArrow().getChild('id').toArray().fill(-1);
  }
});

test('arbitrary passes over a reader without room', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 8 * MiB});
  const [paused, moving] = [read({partition: 0, bufferBytes: 1}), read({partition: 1})];
  const reading = collect(moving);
  await writeAll(
    output({partitioning: arbitrary(2)}),
    sequence(20).map(() => idsOnly(MiB)),
  );
  const taken = (await reading).length;
  t.true(taken >= 18);
  t.is(taken + (await collect(paused)).length, 20);
});

test('several loops share a stream, and only the last to leave gives it up', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 4 * MiB});
  const [out, source] = [output(), read({bufferBytes: MiB})];
  let rows = 0;
  const loop = async (limit) => {
    for await (const table of source) {
      rows += table.numRows;
      if (--limit === 0) break;
    }
  };
  await Promise.all([loop(1), loop(Infinity), loop(Infinity), writeAll(out, idsOnly(16 * MiB))]);
  t.is(rows, 4 * MiB);
});

test('when every reader has left, the signal fires and the scan is closed', async (t) => {
  const {output, read} = await exchangeFor(t);
  const out = output({partitioning: roundRobin(2)});
  let isScanning = true;
  function* scan() {
    try {
      for (;;) yield idsOnly(MiB);
    } finally {
      isScanning = false;
    }
  }
  const writing = out.write(scan());
  const source = read({partition: 0});
  await source.schema();
  await Promise.all([source.close(), read({partition: 1}).close(), writing]);
  t.true(out.signal.aborted);
  await until(() => !isScanning);
  await out.write(numbered(1));
  await out.end();
  await out.delivered();
  await t.throwsAsync(collect(source), {code: 'CLOSED'});
});

test('a client takes sources late, ignores repeats, and after close tells producers to drop the partition', async (t) => {
  const {consumer, output, source} = await exchangeFor(t, {transport: 'shm'});
  const client = new ExchangeClient(consumer, {partition: 0});
  const ids = readIds(client);
  for (const i of [0, 1]) {
    await writeAll(output({taskId: `t${i}`}), numbered(10, i * 10));
    client.addSource(source(`t${i}`));
    client.addSource(source(`t${i}`));
    await until(() => client.stats().rows === (i + 1) * 10);
  }
  t.false(await hasSettled(ids));
  client.noMoreSources();
  t.deepEqual(await ids, sequence(20));
  t.throws(() => client.addSource(source('t2')), {code: 'INVALID_ARGUMENT'});

  const closed = new ExchangeClient(consumer, {partition: 0});
  await closed.close();
  closed.addSource(source('later'));
  await writeAll(output({taskId: 'marker'}), []);
  await collect(new ExchangeClient(consumer, {partition: 0, sources: [source('marker')]}));
  const later = output({taskId: 'later'});
  await writeAll(later, numbered(10));
  await later.delivered();
  t.true(later.signal.aborted);
});

test('delivered waits until the reader has taken the last table', async (t) => {
  const {output, read} = await exchangeFor(t);
  const [out, source] = [output(), read()];
  await writeAll(out, numbered(10));
  await until(() => source.stats().rows === 10);
  t.false(await hasSettled(out.delivered()));
  await collect(source);
  await out.delivered();
});

test("writes are converted to the output's schema, whatever their encodings, order and all-null columns", async (t) => {
  const {output, read} = await exchangeFor(t);
  const schema = new Schema(
    [new Field('id', new Int32(), false), new Field('text', new Utf8(), true)],
    new Map([['k', 'v']]),
  );
  const long = 'longer than twelve bytes';
  await writeAll(output({schema, partitioning: hash(['text'], 1)}), [
    tableOf({id: [[0], new Int32()], text: [[long], new LargeUtf8()]}),
    tableOf({text: [[long, 'b'], new Utf8View()], id: [[1, 2], new Int32()]}),
    tableOf({id: [[3], new Int32()], text: [[null], new Null()]}),
    tableOf({id: [[4], new Int32()], text: [[null], new Float64()]}),
  ]);
  const all = await concat(read());
  t.is(String(all.schema), String(schema));
  t.is(all.schema.metadata.get('k'), 'v');
  t.deepEqual(valuesOf(all, 'id'), sequence(5));
  t.deepEqual(valuesOf(all, 'text'), [long, long, 'b', null, null]);
});

for (const [name, columns, message] of [
  [
    'another type',
    {id: [[1.5], new Float64()], name: [['a'], new Utf8()]},
    /field "id" is Float64, but Int32 is expected/,
  ],
  ['a missing column', {id: [[1], new Int32()]}, /field "name" is missing/],
  [
    'an extra column',
    {id: [[1], new Int32()], name: [['a'], new Utf8()], more: [[1], new Int32()]},
    /field "more" is not in/,
  ],
]) {
  test(`a write with ${name} names the field, and aborts the output`, async (t) => {
    const {output, read} = await exchangeFor(t);
    const out = output();
    await out.write(numbered(3));
    await t.throwsAsync(out.write(tableOf(columns)), {code: 'SCHEMA_MISMATCH', message});
    await t.throwsAsync(collect(read()), {code: 'ABORTED', message});
    await t.throwsAsync(out.end(), {code: 'ABORTED'});
  });
}

test('a bad partition number fails the very write that brought it, however small', async (t) => {
  const out = (await exchangeFor(t)).output({partitioning: byColumn('id', 4)});
  await out.write(numbered(4));
  await t.throwsAsync(out.write(numbered(1, 4)), {code: 'INVALID_ARGUMENT', message: /"id" holds 4/});
});

test('a client gives all its tables one schema', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  const types = [new Utf8(), new LargeUtf8(), new Utf8View()];
  for (const [i, type] of types.entries())
    await writeAll(output({taskId: `t${i}`}), tableOf({text: [[`from ${i}`], type]}));
  const tables = await collect(
    new ExchangeClient(consumer, {partition: 0, sources: types.map((_, i) => source(`t${i}`))}),
  );
  t.deepEqual([...new Table(tables.map((table) => table.toArrow())).getChild('text')].sort(), [
    'from 0',
    'from 1',
    'from 2',
  ]);
});

for (const [name, partitioning, table, message] of [
  ['count', hash(['id'], 3), numbered(1), /partitioning/],
  ['seed', hash(['id'], 2, {seed: 1}), numbered(1), /seed 1/],
  ['algorithm', hash(['id'], 2, {algorithm: 'cudf-26'}), numbered(1), /cudf-26/],
  ['kind', roundRobin(2), numbered(1), /round robin/],
  ['schema', hash(['id'], 2), tableOf({id: [[], new Float64()], name: [[], new Utf8()]}), /field "id"/],
]) {
  test(`sources that disagree on the ${name} are refused`, async (t) => {
    const {consumer, output, source} = await exchangeFor(t);
    await writeAll(output({taskId: 'a', partitioning: hash(['id'], 2)}), numbered(1));
    await writeAll(output({taskId: 'b', partitioning}), table);
    const client = new ExchangeClient(consumer, {partition: 0, sources: [source('a'), source('b')]});
    await t.throwsAsync(collect(client), {code: 'SCHEMA_MISMATCH', message});
  });
}

test('dictionaries that differ by sender and by write keep their values, and equal keys meet', async (t) => {
  const {consumer, output, source} = await exchangeFor(t, {transport: 'shm'});
  const wordsOf = (name, shared) => sequence(100).map((i) => (i === shared ? 'shared' : `${name}${i}`));
  const writes = {a: [wordsOf('a', 3), wordsOf('b', 50)], c: [wordsOf('c', 97)]};
  for (const [taskId, lists] of Object.entries(writes)) {
    const tables = lists.map((words) => tableOf({word: [words, new Dictionary(new Utf8(), new Int8())]}));
    await writeAll(output({taskId, partitioning: hash(['word'], 2)}), tables);
  }
  const sources = Object.keys(writes).map(source);
  const parts = await Promise.all([0, 1].map((p) => concat(new ExchangeClient(consumer, {partition: p, sources}))));
  const words = parts.map((part) => valuesOf(part, 'word'));
  t.deepEqual(words.flat().sort(), Object.values(writes).flat(2).sort());
  t.deepEqual(words.map((list) => list.filter((word) => word === 'shared').length).sort(), [0, 3]);
});

test('stages that read each other on one server do not deadlock, though the first fills its memory', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 4 * MiB});
  const stages = ['scan', 'filter', 'project'].map((taskId) => output({taskId}));
  const scanning = writeAll(stages[0], idsOnly(24 * MiB));
  await until(() => stages[0].stats().blockedTime > 0);
  const from = (taskId) => read({taskId, bufferBytes: MiB});
  const writing = [scanning, writeAll(stages[1], from('scan')), writeAll(stages[2], from('filter'))];
  const [ids] = await Promise.all([readIds(from('project')), ...writing]);
  t.is(ids.length, 6 * MiB);
  t.true(ids.every((id, row) => id === row));
});

test.serial('a loop of small writes lets the event loop turn, and its reader receive', async (t) => {
  const {output, read} = await exchangeFor(t);
  const [out, source, row] = [output({partitioning: roundRobin(64)}), read(), numbered(1)];
  // Too few bytes to fill a table.
  for (let i = 0; i < 10_000 && source.stats().rows === 0; i++) await out.write(row);
  t.true(source.stats().rows > 0);
});

test('a loop that leaves while it waits takes no table from the others', async (t) => {
  const {output, read} = await exchangeFor(t);
  const source = read();
  const leaving = source[Symbol.asyncIterator]();
  const [pending, ids] = [leaving.next(), readIds(source)];
  await leaving.return();
  await writeAll(output(), numbered(3));
  t.like(await pending, {done: true});
  t.deepEqual(await ids, [0, 1, 2]);
});

test('aborting an output gives up the source that it is waiting on', async (t) => {
  const {output, read} = await exchangeFor(t);
  const [upstream, downstream] = [output({taskId: 'up'}), output()];
  const writing = downstream.write(read({taskId: 'up'}));
  t.false(await hasSettled(writing));
  downstream.abort();
  await t.throwsAsync(writing, {code: 'ABORTED'});
  await upstream.delivered();
  t.true(upstream.signal.aborted);
});

test("text gains or loses a dictionary to suit the output's schema, and lands where its value does", async (t) => {
  const {output, read} = await exchangeFor(t);
  const words = ['a', null, 'longer than twelve bytes', '', 'a'];
  const types = [
    new Utf8View(),
    new Dictionary(new Utf8(), new Int8()),
    new Dictionary(new LargeUtf8(), new Int32()),
    new Utf8(),
  ];
  const tables = types.map((type) => tableOf({word: [['skipped', ...words], type]}).slice(1));
  const expected = await partition(tableOf({word: [types.flatMap(() => words), new Utf8()]}), hash(['word'], 3));
  for (const {schema} of tables) {
    const taskId = String(schema);
    await writeAll(output({taskId, schema, partitioning: hash(['word'], 3)}), tables);
    for (const piece of expected) {
      const received = await concat(read({taskId, partition: piece.partition}));
      t.deepEqual([String(received.schema), valuesOf(received, 'word')], [taskId, valuesOf(piece, 'word')]);
    }
  }
});
