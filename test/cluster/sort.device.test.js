// Group.sort and mergeBy on a device, against the host, which pyarrow judges elsewhere.
import {Caller, cuda, deviceUsage, isEmulated, onDevice, onHost} from '../support/helpers/device.js';
import {readFileSync} from 'node:fs';
import * as arrow from 'apache-arrow';
import {Dictionary, Field, FixedSizeBinary, Int32, Int8, List, makeVector, Table, Utf8} from 'apache-arrow';
import test from 'ava';
import {concat, ExchangeClient, PackedTable, single} from 'gpu-exchange';
import {exchangeFor, until, writeAll} from '../support/helpers/exchange.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {groupFor} from '../support/helpers/group.js';
import {rawVector} from '../support/helpers/keys.js';
import {folderFor, fromRoot} from '../support/helpers/processes.js';
import {spillFiles} from '../support/helpers/spill.js';
import {collect, KiB, MiB, sequence, tableOf, valuesOf} from '../support/helpers/tables.js';

// Every buffer then has bounds that the emulator, or compute-sanitizer, can see.
process.env.GPU_EXCHANGE_SLABS = 'off';

const withRows = (table, first = 0) =>
  table.assign(new Table({row: makeVector(Int32Array.from(sequence(table.numRows, first)))}));
const ints = (values, first) => withRows(new Table({key: makeVector(Int32Array.from(values))}), first);
const allOnDevice = (tables) => Promise.all(tables.map((table) => onDevice(table)));

/** A column of all the tables of `stream`, which must be in `memory`. */
async function columnOf(t, stream, memory, name = 'row') {
  const tables = await collect(stream);
  t.true(tables.every((table) => table.memory === memory));
  const values = (await onHost(tables)).flatMap((table) => valuesOf(table, name));
  for (const table of tables) table.dispose();
  return values;
}

/** One rank keeps equal rows in order, so the two must agree on every row. */
async function assertSameOrder(t, group, tables, keys, label) {
  const expected = await columnOf(t, group.sort(tables, keys), 'host');
  const actual = await columnOf(t, group.sort(await allOnDevice(tables), keys), 'device');
  t.is(actual.join(), expected.join(), label);
  return actual;
}

async function mergeOf(t, inputs, options, server) {
  const exchange = await exchangeFor(t, server);
  const sources = inputs.map((_, i) => exchange.source(`task ${i}`));
  for (const [i, {taskId}] of sources.entries())
    await writeAll(exchange.output({taskId, partitioning: single()}), inputs[i]);
  return new ExchangeClient(exchange.consumer, {partition: 0, sources, mergeBy: ['key'], ...options});
}

/** Makers of a column, with each type's extremes and many ties. */
function columnsFrom(random) {
  const pick = (list) => list[Math.floor(random() * list.length)];
  const some = (rows, make) => sequence(rows).map(() => (random() < 0.1 ? null : make()));
  const anyBits = (bits) =>
    (BigInt(Math.floor(random() * 2 ** 50)) ** 6n) >> BigInt(Math.floor(random() * (300 - bits)));
  const raw = (type, width, more = []) => {
    const sign = 1n << BigInt(width * 8 - 1);
    const edges = [0n, 1n, -1n, sign, sign - 1n, sign + 1n, ...more];
    return (rows) =>
      rawVector(
        type,
        width,
        some(rows, () => (random() < 0.5 ? pick(edges) : anyBits(width * 8))),
      );
  };
  const of = (type, make) => (rows) => arrow.vectorFromArray(some(rows, make), type);
  const text = () => 'x'.repeat(pick([0, 0, 5, 6, 7, 8, 130])) + pick(['', '\0', 'a', 'ay', 'é']);
  return {
    int8: raw(new Int8(), 1),
    uint16: raw(new arrow.Uint16(), 2),
    date: raw(new arrow.DateDay(), 4),
    int64: raw(new arrow.Int64(), 8),
    uint64: raw(new arrow.Uint64(), 8),
    half: raw(new arrow.Float16(), 2, [0x7c00n, 0xfc00n]),
    float: raw(new arrow.Float32(), 4, [0x7f800000n, 0xff800000n]),
    double: raw(new arrow.Float64(), 8, [0x7ffn << 52n, 0xfffn << 52n]),
    decimal128: raw(new arrow.Decimal(2, 38, 128), 16, [1n << 63n, 1n << 64n]),
    decimal256: raw(new arrow.Decimal(2, 76, 256), 32, [1n << 127n]),
    binary: raw(new FixedSizeBinary(9), 9),
    bool: of(new arrow.Bool(), () => random() < 0.5),
    text: of(new Utf8(), text),
    view: of(new arrow.Utf8View(), text),
    codedText: of(new Dictionary(new Utf8(), new Int8()), text),
    codedNumber: of(new Dictionary(new Int32(), new Int8()), () => pick([7, -7, 0, 2 ** 31 - 1])),
    list: of(new List(new Field('item', new Int32(), true)), () => some(pick([0, 1, 2, 3]), () => pick([1, 2]))),
    nothing: of(new arrow.Null(), () => null),
  };
}

test.serial('every kind of key, first or second and in each direction, sorts as on the host', async (t) => {
  const [group] = await groupFor(t, 1, {transport: 'auto'});
  const columns = Object.entries(columnsFrom(randomFrom(3)));
  for (const [i, [name, first]] of columns.entries()) {
    const [other, second] = columns[(i + 7) % columns.length];
    const tables = [90, 41].map((rows, part) => withRows(new Table({a: first(rows), b: second(rows)}), part * 100));
    for (const descending of [false, true]) {
      const nullsFirst = (i % 2 === 0) === descending;
      const keys = [
        {column: 'a', descending, nullsFirst},
        {column: 'b', descending: !descending, nullsFirst},
      ];
      t.is((await assertSameOrder(t, group, tables, keys, `${name}, ${other}, ${descending}`)).length, 131);
    }
  }
});

test.serial('row counts at the edges of tiles and of merged stretches', async (t) => {
  const [group] = await groupFor(t, 1, {transport: 'auto'});
  const {text, int8} = columnsFrom(randomFrom(4));
  for (const rows of [1, 2, 3, 8, 9, 17, 4096, 4097]) {
    const table = withRows(new Table({text: text(rows), int8: int8(rows)}));
    t.is((await assertSameOrder(t, group, [table], ['text', 'int8'], `${rows} rows`)).length, rows);
  }
});

test.serial('random schemas sort and merge as on the host', async (t) => {
  const [group] = await groupFor(t, 1, {transport: 'auto'});
  const cases = JSON.parse(readFileSync(fromRoot('build/test/tables/cases.json'))).slice(0, process.env.TEST_CASES);
  let compared = 0;
  for (const [number, {path, keys: names}] of cases.slice(0, 40).entries()) {
    const table = withRows(new Table((await concat([readFileSync(fromRoot(path))])).toArrow()));
    if (names.length === 0 || table.numRows === 0 || /Map/.test(table.select(names).schema)) continue;
    const keys = names.map((column, i) => ({column, descending: (number + i) % 2 === 0, nullsFirst: number % 3 === 0}));
    await assertSameOrder(t, group, [table], keys, path);
    compared++;
    if (number % 3 > 0) continue;
    const half = table.numRows >> 1;
    const sorted = await Promise.all(
      [table.slice(0, half), table.slice(half)].map((part) => concat(group.sort(part, keys))),
    );
    const actual = await columnOf(t, await mergeOf(t, await allOnDevice(sorted), {mergeBy: keys}), 'device');
    t.deepEqual(actual, await columnOf(t, await mergeOf(t, sorted, {mergeBy: keys}), 'host'), path);
  }
  t.true(compared > 0);
});

/** Few rows for their bytes, since the emulator's time goes by the row. Each has its key in its payload too. */
function wide(keys) {
  const payload = new Int32Array(keys.length * 64).map((_, i) => keys[i >> 6]);
  const data = arrow.makeData({
    type: new FixedSizeBinary(256),
    length: keys.length,
    data: new Uint8Array(payload.buffer),
  });
  return new Table({key: makeVector(Int32Array.from(keys)), payload: new arrow.Vector([data])});
}

async function keysOfWide(t, tables) {
  t.true(tables.every(({memory}) => memory === 'device'));
  const batches = (await onHost(tables)).map((table) => table.toArrow());
  for (const table of tables) table.dispose();
  const keys = batches.flatMap((batch) => [...batch.getChild('key')]);
  const payloads = batches.flatMap((batch) => [...batch.getChild('payload')]);
  t.true(payloads.every((bytes, row) => Buffer.from(bytes).readInt32LE(252) === keys[row]));
  return keys;
}

/** An odd multiplier permutes the numbers below a power of two. */
const scattered = (count) => sequence(count).map((row) => (row * 40_503) % count);

(isEmulated ? test.serial : test.skip)('only samples of the keys pass through the host', async (t) => {
  const groups = await groupFor(t, 2, {transport: 'auto'});
  const keys = scattered(8192);
  const caller = new Caller();
  const inputs = [caller.table(wide(keys.slice(0, 5000))), await onDevice(wide(keys.slice(5000)))];
  const sources = await allOnDevice([0, 1].map((first) => wide(sequence(2000).map((i) => first + 2 * i))));

  const before = cuda.count('copiedToHost');
  const shares = await Promise.all(groups.map((group) => collect(group.sort(inputs[group.rank], ['key']))));
  const merged = await collect(await mergeOf(t, sources));
  const copied = Number(cuda.count('copiedToHost') - before);
  t.true(copied < 40 * KiB, `${copied} bytes, of 3 MiB of rows`);
  t.deepEqual(await keysOfWide(t, shares.flat()), sequence(8192));
  t.deepEqual(await keysOfWide(t, merged), sequence(4000));
  caller.free();
});

test.serial('a sort of more than its memory spills, merges on the device, and leaves nothing behind', async (t) => {
  const directory = folderFor(t);
  const [group] = await groupFor(t, 1, {transport: 'auto', memoryLimit: 512 * KiB, spill: {directory}});
  const before = deviceUsage().inUse;
  const input = await onDevice(wide(scattered(8192)));
  const stream = group.sort(input, ['key'], {bufferBytes: MiB});
  t.deepEqual(await keysOfWide(t, await collect(stream)), sequence(8192));
  t.true(stream.stats().spilledBytes > 2 * MiB);
  input.dispose();
  await until(() => spillFiles(directory).length === 0 && deviceUsage().inUse <= before);
});

test.serial('a table that is too large for one call is sorted in parts, and yielded in several', async (t) => {
  const [group] = await groupFor(t, 1, {transport: 'auto'});
  const tables = await collect(group.sort(await onDevice(wide(scattered(8192))), ['key'], {bufferBytes: 4 * MiB}));
  t.true(tables.length > 1 && tables.every(({byteLength}) => byteLength < 1.6 * MiB));
  t.deepEqual(await keysOfWide(t, tables), sequence(8192));
});

test.serial('a common key is spread over the ranks as on the host, and each gets its own memory', async (t) => {
  const groups = await groupFor(t, 4);
  const random = randomFrom(7);
  const inputs = sequence(4).map((rank) =>
    ints(
      sequence(1500).map(() => (random() < 0.8 ? 500 : random() * 1000)),
      rank * 1500,
    ),
  );
  const sharesOf = (tables, memories, options = []) =>
    Promise.all(
      groups.map(async (group, rank) => {
        const rows = await columnOf(t, group.sort(tables[rank], ['key'], options[rank]), memories[rank]);
        return rows.sort((a, b) => a - b).join();
      }),
    );
  const expected = await sharesOf(inputs, Array(4).fill('host'));
  t.true(expected.every((rows) => Math.abs(rows.split(',').length / 1500 - 1) < 0.15));
  const mixed = [...(await allOnDevice(inputs.slice(0, 2))), ...inputs.slice(2)];
  const options = [{}, {memory: 'host'}, {}, {memory: 'device'}];
  t.deepEqual(await sharesOf(mixed, ['device', 'host', 'host', 'device'], options), expected);
});

test.serial('a merge takes the same steps as on the host, also where only some sources are on a device', async (t) => {
  const every = (step, first, count) => sequence(count).map((i) => first + i * step);
  const keys = [every(3, 0, 900), every(2, 1, 700), [5], every(1, 9000, 300), every(0, 9, 200)];
  const inputs = keys.map((values, i) => ints(values, i * 1000));
  const expected = await columnOf(t, await mergeOf(t, inputs), 'host');
  const uploaded = await allOnDevice(inputs);
  t.deepEqual(await columnOf(t, await mergeOf(t, uploaded), 'device'), expected);
  t.deepEqual(await columnOf(t, await mergeOf(t, inputs.with(3, uploaded[3])), 'device'), expected);
  t.deepEqual(await columnOf(t, await mergeOf(t, uploaded, {memory: 'host'}), 'host'), expected);
});

test.serial('dictionaries that would outgrow their indices together come in shorter tables', async (t) => {
  const words = (first) => sequence(100).map((i) => `word ${1000 + first + 3 * i}`);
  const inputs = await allOnDevice(
    sequence(3).map((i) => tableOf({key: [words(i), new Dictionary(new Utf8(), new Int8())]})),
  );
  const [group] = await groupFor(t, 1, {transport: 'auto'});
  for (const stream of [await mergeOf(t, inputs), group.sort(inputs, ['key'])])
    t.deepEqual(await columnOf(t, stream, 'device', 'key'), sequence(3).flatMap(words).sort());
});

test.serial('a source that is not sorted fails the merge by name', async (t) => {
  const within = await mergeOf(t, await allOnDevice([ints([1, 2]), ints([1, 3, 2])]));
  await t.throwsAsync(collect(within), {code: 'INVALID_ARGUMENT', message: /"task 1".*not sorted/});

  const {consumer, output, source} = await exchangeFor(t);
  const task = output();
  const across = new ExchangeClient(consumer, {partition: 0, sources: [source()], mergeBy: ['key']});
  const loop = across[Symbol.asyncIterator]();
  await task.write(await onDevice(ints([1, 5])));
  t.is((await loop.next()).value.numRows, 2);
  await task.write(await onDevice(ints([4, 6])));
  await t.throwsAsync(loop.next(), {code: 'INVALID_ARGUMENT', message: /not sorted/});
});

test.serial("a merge checks a source's offsets before it follows them", async (t) => {
  const table = await PackedTable.from(tableOf({key: [sequence(500, 1000).map(String), new Utf8()]}));
  table.toArrow().getChild('key').data[0].valueOffsets[7] = 2 ** 30;
  // Under this limit the table is large enough to be sent as it is, unread.
  const client = await mergeOf(t, [await table.toDevice()], {}, {memoryLimit: 16 * KiB});
  await t.throwsAsync(collect(client), {code: 'CORRUPT_DATA', message: /"task 0".*"key"/});
});
