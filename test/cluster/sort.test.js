// Group.sort and mergeBy.
import {readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {Bool, Dictionary, Field, Float64, Int32, Int64, Int8, List, makeVector, Table, Utf8} from 'apache-arrow';
import test from 'ava';
import {concat, ExchangeClient, hash, roundRobin, single} from 'gpu-exchange';
import {exchangeFor, hasSettled, reasonOf, until, writeAll} from '../support/helpers/exchange.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {groupFor} from '../support/helpers/group.js';
import {folderFor, python} from '../support/helpers/processes.js';
import {spillFiles} from '../support/helpers/spill.js';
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

const ints = (values) => new Table({id: makeVector(Int32Array.from(values))});
const allValues = (tables, name) => tables.flatMap((table) => valuesOf(table, name));
const same = (a, b) => a.length === b.length && a.every((value, i) => value === b[i]);

test('every kind of key sorts as pyarrow sorts it, through runs and merges or in memory', async (t) => {
  const folder = folderFor(t);
  const cases = await python('sorting.write_cases', folder);
  t.true(cases.length > 30);
  const groups = await groupFor(t, 3, {memoryLimit: 64 * KiB});
  for (const [i, keys] of cases.entries()) {
    const options = {bufferBytes: i % 2 ? 16 * KiB : undefined};
    const inputs = groups.map(({rank}) => readFileSync(join(folder, `${i}-${rank}.arrows`)));
    const shares = await Promise.all(groups.map((group) => collect(group.sort(inputs[group.rank], keys, options))));
    writeFileSync(join(folder, `${i}-sorted.arrows`), (await concat(shares.flat())).toIPC());
  }
  t.deepEqual(await python('sorting.check_cases', folder, cases), []);
});

test('lists sort element by element, and NaN comes above every number', async (t) => {
  const [group] = await groupFor(t, 1);
  const lists = [[], [1], [1, 2], [1, null], [2], null];
  const listed = tableOf({key: [lists.toReversed(), new List(new Field('item', new Int32(), true))]});
  t.deepEqual(
    allValues(await collect(group.sort(listed, ['key'])), 'key').map((list) => list && [...list]),
    lists,
  );
  const floats = tableOf({key: [[1, NaN, null, -Infinity, Infinity, -1], new Float64()]});
  const sorted = await collect(group.sort(floats, [{column: 'key', descending: true}]));
  t.deepEqual(allValues(sorted, 'key'), [NaN, Infinity, 1, -1, -Infinity, null]);
});

const LARGE_KEYS = {
  'any Int64': (random) => BigInt.asIntN(64, BigInt(Math.floor(random() * 2 ** 53)) * 4099n),
  'a narrow range with outliers': (random) => (random() < 0.001 ? -(2n ** 63n) : BigInt(Math.floor(random() * 5000))),
  'powers of two': (random) => 2n ** BigInt(Math.floor(random() * 63)) + BigInt(Math.floor(random() * 3)),
};
for (const [name, keyOf] of Object.entries(LARGE_KEYS)) {
  test(`enough rows for several threads sort by two keys, of which the first is ${name}`, async (t) => {
    const [[group], random] = [await groupFor(t, 1), randomFrom(11)];
    const rows = sequence(200_000);
    const keys = BigInt64Array.from(rows, () => keyOf(random));
    const table = new Table({key: makeVector(keys), id: makeVector(Int32Array.from(rows))});
    const ids = await readIds(group.sort(table, ['key', {column: 'id', descending: true}]));
    t.true(
      same(
        ids,
        rows.sort((a, b) => Number(keys[a] - keys[b]) || b - a),
      ),
    );
  });
}

test('strings sort by their last bytes, however long the part that they share', async (t) => {
  const [[group], random] = [await groupFor(t, 1), randomFrom(5)];
  const pick = (list) => list[Math.floor(random() * list.length)];
  const words = sequence(5000).map(
    () => 'x'.repeat(pick([0, 6, 7, 8, 14, 111, 112, 119, 120, 500])) + pick(['', '\0', 'a', 'ay', 'y']),
  );
  for (const descending of [false, true]) {
    const sorted = await collect(group.sort(tableOf({word: [words, new Utf8()]}), [{column: 'word', descending}]));
    t.true(same(allValues(sorted, 'word'), descending ? words.toSorted().reverse() : words.toSorted()));
  }
});

const ROWS = 120_000;
const SKEWS = {
  'one key': () => 7,
  'a key that is most of the rows': (random) => (random() < 0.8 ? 500 : random() * 1000),
  'three keys, in turn': (_, row) => row % 3,
  'a long tail': (random) => 1 / (random() + 1e-6),
  'sorted already': (_, row) => row,
};
for (const [name, keyOf] of Object.entries(SKEWS)) {
  test(`shares stay even under ${name}, wherever the rows start`, async (t) => {
    const groups = await groupFor(t, 4);
    const random = randomFrom(7);
    const keys = Int32Array.from(sequence(ROWS), (row) => keyOf(random, row));
    // One rank has most of them, in small batches, and one has none.
    const inputs = [
      sequence(100).map((i) => ints(keys.subarray(i * 1000, (i + 1) * 1000))),
      [],
      ints(keys.subarray(100_000, 100_500)),
      ints(keys.subarray(100_500)),
    ];
    const shares = await Promise.all(groups.map((group) => collect(group.sort(inputs[group.rank], ['id']))));
    t.true(same(shares.flatMap(idsOf), keys.toSorted()));
    for (const [rank, share] of shares.entries()) {
      t.true(Math.abs(idsOf(share).length / (ROWS / 4) - 1) < 0.15, `${idsOf(share).length} rows`);
      t.true(share.every(({partition}) => partition === rank));
    }
  });
}

test('a sort of far more than its memory spills, and leaves nothing behind', async (t) => {
  const directory = folderFor(t);
  const groups = await groupFor(t, 2, {memoryLimit: MiB, spill: {directory}});
  // An odd multiplier permutes the numbers below a power of two.
  const scattered = (rank) => ints(new Int32Array(MiB).map((_, row) => ((rank * MiB + row) * 40_503) % (2 * MiB)));
  const streams = groups.map((group) => group.sort(scattered(group.rank), ['id'], {bufferBytes: 2 * MiB}));
  t.true(same((await Promise.all(streams.map(readIds))).flat(), sequence(2 * MiB)));
  for (const stream of streams) t.true(stream.stats().spilledBytes > 8 * MiB && stream.stats().rows > 0.9 * MiB);
  await until(() => spillFiles(directory).length === 0);

  const [stalled] = await groupFor(t, 1, {memoryLimit: MiB, spill: false, stallTimeout: 50});
  await t.throwsAsync(collect(stalled.sort(idsOnly(4 * MiB), ['id'])), {code: 'TIMED_OUT', message: /sorting/});
});

test('a sort of nothing keeps its schema, on ranks with no input too', async (t) => {
  const groups = await groupFor(t, 2);
  const streams = groups.map((group) => group.sort(group.rank === 1 ? numbered(0) : [], ['name']));
  for (const stream of streams) t.deepEqual((await stream.schema()).names, ['id', 'name']);
  t.deepEqual(await Promise.all(streams.map(collect)), [[], []]);
  t.deepEqual(await Promise.all(groups.map((group) => collect(group.sort([], ['id'])))), [[], []]);
});

test('a rank that leaves a sort, or closes at once, still sends its rows; and sorts may overlap', async (t) => {
  const [first, second, third] = await groupFor(t, 3);
  const sorts = [first, second, third].map((group) =>
    ['id', {column: 'id', descending: true}].map((key) => group.sort(numbered(3000, group.rank * 3000), [key])),
  );
  await Promise.all(sorts[1].map((stream) => stream.close()));
  const closing = third.close();
  const [lowest, highest] = await Promise.all(sorts[0].map(readIds));
  t.deepEqual(lowest, sequence(lowest.length));
  t.deepEqual(highest, sequence(highest.length, 9000 - highest.length).reverse());
  t.true(lowest.length > 2700 && highest.length > 2700);
  await closing;
});

test('a sort that goes wrong on one rank fails on all, and the next call still meets', async (t) => {
  const directory = folderFor(t);
  const groups = await groupFor(t, 2, {memoryLimit: MiB, spill: {directory}});
  const failures = async (misuse) => {
    const streams = [groups[0].sort(idsOnly(4 * MiB), ['id']), (async () => collect(misuse(groups[1])))()];
    const reasons = await Promise.all([collect(streams[0]), streams[1]].map(reasonOf));
    return reasons.map((reason) => reason.code ?? reason.message ?? reason);
  };
  function* broken() {
    yield idsOnly(KiB);
    throw new Error('the scan broke');
  }
  t.deepEqual(await failures((group) => group.sort(broken(), ['id'])), ['ABORTED', 'the scan broke']);
  t.deepEqual(await failures((group) => group.sort(numbered(1), [])), ['ABORTED', 'INVALID_ARGUMENT']);
  t.deepEqual(await failures((group) => group.sort(tableOf({}), ['id'])), ['ABORTED', 'INVALID_ARGUMENT']);
  t.deepEqual(await failures((group) => group.sort([], ['id'], {signal: AbortSignal.abort('no')})), ['ABORTED', 'no']);
  for (const other of [
    (group) => group.sort([], [{column: 'id', descending: true}]),
    (group) => group.shuffle([], hash(['id'], 2)),
    (group) => group.sort(numbered(9), ['id']),
  ]) {
    t.true((await failures(other)).includes('SCHEMA_MISMATCH'));
  }
  await Promise.all(groups.map((group) => group.barrier()));
  await until(() => spillFiles(directory).length === 0);
});

async function mergeFor(t, inputs, options, server) {
  const exchange = await exchangeFor(t, server);
  const sources = inputs.map((_, i) => exchange.source(`task ${i}`));
  const outputs = sources.map(({taskId}) => exchange.output({taskId, partitioning: single()}));
  const client = new ExchangeClient(exchange.consumer, {partition: 0, sources, mergeBy: ['id'], ...options});
  for (const [i, output] of outputs.entries()) if (inputs[i]) writeAll(output, inputs[i]).catch(() => {});
  return {...exchange, outputs, client};
}

for (const bufferBytes of [1, 64 * MiB]) {
  test(`mergeBy interleaves sources of any overlap, with a budget of ${bufferBytes}`, async (t) => {
    const every = (step, first, count) => sequence(count).map((i) => first + i * step);
    const inputs = [every(3, 0, 500_000), every(2, 1, 400_000), [], [5], every(1, 2e6, 300_000), every(0, 9, 70_000)];
    const {client, outputs} = await mergeFor(t, inputs.map(ints), {bufferBytes}, {transport: 'shm'});
    const tables = await collect(client);
    t.true(same(idsOf(tables), Int32Array.from(inputs.flat()).sort()));
    t.true(tables.length < 60);
    t.like(client.stats(), {rows: inputs.flat().length, bufferedBytes: 0});
    t.true(client.stats().peakBufferedBytes < bufferBytes + (inputs.length + 1) * 1.5 * MiB);
    await Promise.all(outputs.map((output) => output.delivered()));
  });
}

test('a merge of codes is right where it resumes a table after strings of other sizes', async (t) => {
  const sources = [['a', 'bbbb', 'cc', 'ee', 'gg'], ['bc'], ['dd', 'ff']];
  const inputs = sources.map((words) => tableOf({word: [words, new Utf8()]}));
  const {client} = await mergeFor(t, inputs, {mergeBy: ['word']});
  t.deepEqual(allValues(await collect(client), 'word'), sources.flat().sort());
});

test('a merge waits for every source, and for word that there are no more', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  const client = new ExchangeClient(consumer, {partition: 0, mergeBy: [{column: 'id', descending: true}]});
  const ids = readIds(client);
  for (const [taskId, values] of Object.entries({a: [5, 3], b: [9, 4, 1]})) {
    client.addSource(source(taskId));
    await writeAll(output({taskId}), ints(values));
  }
  await until(() => client.stats().rows === 5);
  t.false(await hasSettled(ids));
  client.noMoreSources();
  t.deepEqual(await ids, [9, 5, 4, 3, 1]);
});

test('dictionaries that would outgrow their indices together are merged in shorter tables', async (t) => {
  const words = (first) => sequence(100).map((i) => `word ${1000 + first + 3 * i}`);
  const inputs = sequence(3).map((i) => tableOf({word: [words(i), new Dictionary(new Utf8(), new Int8())]}));
  const {client} = await mergeFor(t, inputs, {mergeBy: ['word']});
  t.deepEqual(allValues(await collect(client), 'word'), sequence(3).flatMap(words).sort());
});

test('a source that is not sorted, or lacks the key, fails the merge by name', async (t) => {
  const within = await mergeFor(t, [ints([1, 2]), ints([1, 3, 2])]);
  await t.throwsAsync(collect(within.client), {code: 'INVALID_ARGUMENT', message: /"task 1".*not sorted/});
  const across = await mergeFor(t, [[idsOnly(MiB), idsOnly(MiB)]]);
  await t.throwsAsync(collect(across.client), {code: 'INVALID_ARGUMENT', message: /"task 0".*not sorted/});
  const keyless = await mergeFor(t, [tableOf({idd: [[1n], new Int64()], flag: [[true], new Bool()]})]);
  await t.throwsAsync(collect(keyless.client), {code: 'INVALID_ARGUMENT', message: /did you mean "idd"/});
  for (const {client} of [within, across, keyless]) t.is(client.stats().bufferedBytes, 0);
});

test('a merge retries a source none of whose rows it has used, and leaving it stops the producers', async (t) => {
  const retry = () => merge.source('again');
  const merge = await mergeFor(t, [undefined, undefined], {retry});
  const loop = merge.client[Symbol.asyncIterator]();
  await merge.outputs[0].write(ints([1, 2]));
  await merge.outputs[1].write(ints([7]));
  t.deepEqual(idsOf((await loop.next()).value), [1, 2]);
  merge.outputs[1].abort('it crashed');
  await writeAll(merge.output({taskId: 'again'}), ints([7, 8]));
  await merge.outputs[0].write(ints([9]));
  t.deepEqual(idsOf((await loop.next()).value), [7, 8]);
  await loop.return();
  await until(() => merge.outputs[0].signal.aborted);
});

test('ranks whose samples of a dictionary key differ in size still agree', async (t) => {
  const groups = await groupFor(t, 2);
  const words = (first, count) => sequence(count, 1000 + first).map(String);
  const coded = (values) => tableOf({word: [values, new Dictionary(new Utf8(), new Int8())]});
  const inputs = [[coded(words(0, 1))], sequence(80).map((i) => coded(words(1 + i * 5, 5)))];
  const shares = await Promise.all(groups.map((group) => collect(group.sort(inputs[group.rank], ['word']))));
  t.deepEqual(allValues(shares.flat(), 'word'), words(0, 401));
});

test('merged tables say which partition they are', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  await writeAll(output({partitioning: roundRobin(2)}), numbered(4));
  t.like(await collect(new ExchangeClient(consumer, {partition: 1, sources: [source()], mergeBy: ['id']})), [
    {partition: 1},
  ]);
});
