// Readers that move push back; readers that don't are spilled.
import {spawnSync} from 'node:child_process';
import fs, {closeSync, openSync, readdirSync, readFileSync, statSync, truncateSync, writeSync} from 'node:fs';
import {syncBuiltinESMExports} from 'node:module';
import {tmpdir} from 'node:os';
import {Dictionary, Int16, RecordBatch, makeData, Schema, Struct, Utf8} from 'apache-arrow';
import test from 'ava';
import {arbitrary, broadcast, byColumn, ExchangeSource, hash, partition, roundRobin} from 'gpu-exchange';
import {exchangeFor, nodeFor, reasonOf, TRANSPORTS, until, writeAll} from '../support/helpers/exchange.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {groupFor} from '../support/helpers/group.js';
import {execute, folderFor, fromRoot, runProgram, start} from '../support/helpers/processes.js';
import {countIds, spillFiles} from '../support/helpers/spill.js';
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

async function spillingFor(t, {limit, ...options} = {}) {
  const directory = folderFor(t);
  const exchange = await exchangeFor(t, {memoryLimit: 2 * MiB, spill: {directory, limit}, ...options});
  return {...exchange, directory, files: () => spillFiles(directory)};
}

for (const transport of Object.keys(TRANSPORTS)) {
  test.serial(`${transport}: a program may write everything, then read the partitions one by one`, async (t) => {
    const {output, read, files, directory} = await spillingFor(t, {transport});
    const task = output({partitioning: roundRobin(4)});
    await writeAll(task, idsOnly(24 * MiB));
    t.true(task.stats().spilledBytes > 21 * MiB && task.stats().spilledBytes < 25 * MiB);
    t.true(task.stats().partitions.every(({spilledBytes}) => spilledBytes > 4 * MiB));
    t.deepEqual(
      files().map((path) => statSync(path).mode & 0o777),
      [0o600],
    );
    t.deepEqual(readdirSync(directory), []);

    for (const p of [2, 0, 3, 1]) t.is(await countIds(read({partition: p}), p, 4), 1.5 * MiB);
    await task.delivered();
    t.true(task.stats().peakBufferedBytes <= 2.25 * MiB, `${task.stats().peakBufferedBytes}`);
    await until(() => files().length === 0 && task.stats().bufferedBytes === 0);
  });
}

test.serial('the disk is left alone while everything fits, or the readers keep moving', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 2 * MiB, spill: {directory: '/nonexistent'}});
  await writeAll(output({taskId: 'small'}), idsOnly(MiB));
  t.is(await countIds(read({taskId: 'small'})), MiB / 4);

  const task = output();
  const source = read({bufferBytes: 1});
  await task.write(idsOnly(0));
  await source.schema();
  const writing = writeAll(task, idsOnly(32 * MiB));
  await until(() => task.stats().blockedTime > 0);
  t.is(await countIds(source), 8 * MiB);
  await writing;
  t.like(task.stats(), {spilledBytes: 0});
});

test.serial('a reader that stops is spilled until it catches up, and its sibling is not', async (t) => {
  const {output, read, files} = await spillingFor(t, {transport: 'shm'});
  const task = output({partitioning: roundRobin(2), schema: idsOnly(0).schema});
  const [moving, stopped] = [0, 1].map((p) => read({partition: p, bufferBytes: 256 * KiB}));
  await Promise.all([moving.schema(), stopped.schema()]);
  const first = countIds(moving, 0, 2);
  await task.write(idsOnly(16 * MiB));
  const [{spilledBytes: ofMoving}, {spilledBytes: ofStopped}] = task.stats().partitions;
  t.is(ofMoving, 0);
  t.true(ofStopped > 5 * MiB);

  const second = countIds(stopped, 1, 2);
  await until(() => files().length === 0 && task.stats().bufferedBytes === 0);
  const spilled = task.stats().spilledBytes;
  await writeAll(task, idsOnly(16 * MiB, 4 * MiB));
  t.deepEqual(await Promise.all([first, second]), [4 * MiB, 4 * MiB]);
  t.is(task.stats().spilledBytes, spilled);
});

test('a broadcast is spilled once, and only for the readers that lag', async (t) => {
  const {output, read, files} = await spillingFor(t);
  const task = output({partitioning: broadcast(5)});
  const early = countIds(read({partition: 3}));
  await writeAll(task, idsOnly(12 * MiB));
  t.is(await early, 3 * MiB);
  t.true(task.stats().spilledBytes <= task.stats().bytes);
  t.true(statSync(files()[0]).size < 12.1 * MiB);
  t.deepEqual(await Promise.all([0, 1, 2, 4].map((p) => countIds(read({partition: p})))), Array(4).fill(3 * MiB));
  await until(() => files().length === 0);
});

test('arbitrary deals spilled tables out to the readers that come later', async (t) => {
  const {output, read} = await spillingFor(t, {memoryLimit: 64 * KiB});
  const task = output({partitioning: arbitrary(3)});
  await writeAll(task, numbered(50_000));
  t.true(task.stats().spilledBytes > 0);
  const shares = await Promise.all(sequence(3).map((p) => readIds(read({partition: p, bufferBytes: 1}))));
  t.true(shares.every((ids) => ids.length > 0));
  t.deepEqual(
    shares.flat().sort((a, b) => a - b),
    sequence(50_000),
  );
});

test('strings, dictionaries and column-less rows come back from disk', async (t) => {
  const {output, read} = await spillingFor(t, {memoryLimit: 8 * KiB});
  const words = sequence(3000).map((i) => (i % 11 ? `word ${i % 97}` : null));
  const columnless = new RecordBatch(new Schema([]), makeData({type: new Struct([]), length: 5, children: []}));
  const [coded, bare] = [output({taskId: 'coded'}), output({taskId: 'bare', partitioning: roundRobin(2)})];
  await writeAll(coded, tableOf({word: [words, new Dictionary(new Utf8(), new Int16())]}));
  await writeAll(bare, Array(400).fill(columnless));
  t.true(coded.stats().spilledBytes > 0);
  t.deepEqual(
    (await collect(read({taskId: 'coded'}))).flatMap((table) => valuesOf(table, 'word')),
    words,
  );
  t.is(
    (await collect(read({taskId: 'bare'}))).reduce((rows, {numRows}) => rows + numRows, 0),
    1000,
  );
});

test('a thousand partitions share a file, and thousands of tables in one are found again', async (t) => {
  const {output, read, files} = await spillingFor(t, {memoryLimit: 256 * KiB});
  const [rows, partitioning] = [numbered(20_000), hash(['id'], 1000)];
  await writeAll(output({partitioning}), rows);
  t.is(files().length, 1);
  const received = await Promise.all(sequence(1000).map((p) => readIds(read({partition: p}))));
  t.deepEqual(received, (await partition(rows, partitioning)).map(idsOf));

  const deep = await spillingFor(t, {memoryLimit: 1});
  await writeAll(deep.output(), idsOnly(10 * KiB));
  t.is(await countIds(deep.read()), 2560);
});

test('hundreds of outputs share files, and each gives back its own room, on disk and under spill.limit', async (t) => {
  const {output, read, files} = await spillingFor(t, {memoryLimit: 256 * KiB, limit: 48 * MiB});
  const tasks = sequence(300).map((i) => output({taskId: `task ${i}`}));
  for (const round of [0, 1]) {
    for (const [i, task] of tasks.entries()) await task.write(idsOnly(64 * KiB, i + round * 16 * KiB));
  }
  await Promise.all(tasks.map((task) => task.end()));
  t.is(files().length, 64 + 4);
  const onDisk = () =>
    files().reduce((bytes, path) => bytes + (statSync(path, {throwIfNoEntry: false})?.blocks ?? 0) * 512, 0);
  t.true(onDisk() > 36 * MiB);

  // Every shared file keeps some of its outputs.
  for (const [i, task] of tasks.entries()) if (i % 10) task.abort();
  await until(() => onDisk() < 8 * MiB);
  await writeAll(output(), idsOnly(40 * MiB));
  t.is(await countIds(read()), 10 * MiB);
  for (let i = 0; i < tasks.length; i += 10) t.is(await countIds(read({taskId: `task ${i}`}), i), 32 * KiB);
  await until(() => files().length === 0);
});

for (const [where, memoryLimit] of Object.entries({'in memory': 512 * MiB, 'on disk': 32 * MiB})) {
  test(`tables that wait ${where} take no room on the heap, and their partitions little`, async (t) => {
    const options = {partitions: 8000, writes: 24, memoryLimit};
    const {heapBytes, tables, spilledBytes} = JSON.parse((await runProgram('waiting-tables', options)).stdout);
    t.log(`${heapBytes >> 10} KiB for ${tables} tables`);
    t.true(tables >= 5 * options.partitions);
    t.is(spilledBytes > 0, where === 'on disk');
    t.true(heapBytes > 0 && heapBytes < options.partitions * KiB);
  });
}

test('rows that idle outputs are gathering do not keep the others from writing', async (t) => {
  const {output, read} = await spillingFor(t, {memoryLimit: MiB, stallTimeout: 1});
  const tasks = sequence(40).map((i) => output({taskId: `task ${i}`}));
  for (const task of tasks) await task.write(idsOnly(100 * KiB));
  await Promise.all(tasks.map((task) => task.end()));
  for (const i of tasks.keys()) t.is(await countIds(read({taskId: `task ${i}`})), 25 * KiB);
});

test('a reader that always lags leaves files behind that are closed, so it stays within spill.limit', async (t) => {
  const {output, read} = await spillingFor(t, {memoryLimit: 512 * KiB, limit: 8 * MiB});
  const task = output();
  await task.write(idsOnly(3 * MiB));
  const source = read({bufferBytes: 1})[Symbol.asyncIterator]();
  let rows = 0;
  for (let written = 3; written < 40; written++) {
    await task.write(idsOnly(MiB, (written * MiB) / 4));
    while (rows < ((written - 2) * MiB) / 4) rows += (await source.next()).value.numRows;
  }
  await task.end();
  t.true(task.stats().spilledBytes > 30 * MiB);
  t.is(rows + (await countIds(source, rows)), 10 * MiB);
});

test('one row that is read last keeps only its own file', async (t) => {
  const {output, read} = await spillingFor(t, {memoryLimit: 512 * KiB, limit: 8 * MiB});
  const task = output({partitioning: byColumn('id', 2)});
  await task.write(idsOnly(4, 1));
  const zeros = idsOnly(MiB);
  zeros.getChild('id').toArray().fill(0);
  await task.write([zeros, zeros, zeros]);
  const source = read({bufferBytes: 1})[Symbol.asyncIterator]();
  for (let [written, rows] = [3, 0]; written < 24; written++) {
    await task.write(zeros);
    while (rows < ((written - 2) * MiB) / 4) rows += (await source.next()).value.numRows;
  }
  await task.end();
  t.true(task.stats().spilledBytes > 16 * MiB);
  t.deepEqual(await readIds(read({partition: 1})), [1]);
});

test('the ranks of a group may shuffle everything before they read', async (t) => {
  const groups = await groupFor(t, 2, {memoryLimit: MiB});
  let finished = 0;
  function* input(rank) {
    if (rank === 0) yield idsOnly(8 * MiB);
    finished++;
  }
  const streams = groups.map((group) => group.shuffle(input(group.rank), roundRobin(2), {bufferBytes: 1}));
  await until(() => finished === 2);
  for (const [rank, stream] of streams.entries()) t.is(await countIds(stream, rank, 2), MiB);
});

test('spill.limit, or a folder that is not there, fails the write and no other task', async (t) => {
  const {output, read, files} = await spillingFor(t, {limit: 4 * MiB});
  await writeAll(output({taskId: 'earlier'}), idsOnly(3 * MiB));
  await t.throwsAsync(output().write(idsOnly(16 * MiB)), {code: 'SPILL_FAILED', message: /"task".*spill\.limit/});
  await t.throwsAsync(collect(read()), {code: 'ABORTED', message: /spill\.limit/});
  t.is(await countIds(read({taskId: 'earlier'})), 0.75 * MiB);
  await until(() => files().length === 0);
  // The room is free again.
  await writeAll(output({taskId: 'later'}), idsOnly(4 * MiB));

  const lost = await exchangeFor(t, {memoryLimit: MiB, spill: {directory: '/nonexistent'}});
  await t.throwsAsync(lost.output().write(idsOnly(4 * MiB)), {code: 'SPILL_FAILED', message: /nonexistent.*ENOENT/});
});

const canMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'none', tmpdir()]).status === 0;
const SMALL_DISKS = {
  'a full disk': [canMount, ['unshare', '-rm'], 'mount -t tmpfs -o size=4m none "$2"', /No space left/],
  'a limit on the size of files': [true, [], 'ulimit -f 8192', /File too large/],
};
for (const [name, [isPossible, wrapper, setup, message]] of Object.entries(SMALL_DISKS)) {
  (isPossible ? test : test.skip)(`${name} gives SPILL_FAILED, and loses no row of another task`, async (t) => {
    const script = [
      'sh',
      '-c',
      `${setup} && exec "$0" "$@"`,
      process.execPath,
      fromRoot('test/support/programs/full-disk.js'),
    ];
    const [program, ...args] = [...wrapper, ...script, folderFor(t)];
    const {stdout, stderr} = await execute(program, args);
    t.like(JSON.parse(stdout || '{}'), {code: 'SPILL_FAILED', rows: (1.5 * MiB) / 4}, stderr);
    t.regex(stdout, message);
  });
}

test('files are gone after an abort, a close, a reader that leaves, and kill -9', async (t) => {
  const endings = [
    ({task}) => task.abort(),
    ({server}) => server.close({timeout: 0}),
    ({read}) => read().close(),
    ({server}) => server.release('task'),
  ];
  for (const ending of endings) {
    const exchange = await spillingFor(t);
    const task = exchange.output();
    await writeAll(task, idsOnly(8 * MiB));
    t.is(exchange.files().length, 1);
    await ending({...exchange, task});
    await until(() => exchange.files().length === 0 && task.stats().bufferedBytes === 0);
  }

  const directory = folderFor(t);
  const producer = start(t, 'producer', {tables: 16, server: {memoryLimit: 2 * MiB, spill: {directory}}});
  const source = {address: await producer.next(), taskId: 'task', partition: 0};
  await until(() => spillFiles(directory, producer.child.pid).length === 1);
  const stream = new ExchangeSource(await nodeFor(t), {...source, bufferBytes: 1});
  await stream.schema();
  producer.child.kill('SIGKILL');
  await t.throwsAsync(collect(stream), {code: 'PEER_LOST'});
  t.deepEqual(readdirSync(directory), []);
});

test('no file is open once close() has resolved, even if one was being written or read', async (t) => {
  function* endless() {
    for (const table = idsOnly(256 * KiB); ;) yield table;
  }
  for (let round = 0; round < 12; round++) {
    const {server, output, read, files} = await spillingFor(t);
    output()
      .write(endless())
      .catch(() => {});
    await until(() => files().length > 0);
    const reading = round % 2 ? reasonOf(collect(read())) : undefined;
    await server.close();
    t.deepEqual(files(), []);
    await reading;
  }

  const directory = folderFor(t);
  const [group] = await groupFor(t, 1, {memoryLimit: MiB, spill: {directory}});
  group.sort(endless(), ['id']);
  await until(() => spillFiles(directory).length > 0);
  await group.close({timeout: 0});
  t.deepEqual(spillFiles(directory), []);
});

test.serial('close() does not read back the tables that its readers were still to get', async (t) => {
  const {server, output, read} = await spillingFor(t, {memoryLimit: MiB});
  const task = output({partitioning: broadcast(64)});
  await writeAll(task, idsOnly(32 * MiB));
  const sources = sequence(64).map((partition) => read({partition}));
  // Credit is given as soon as a table is announced.
  await until(() => sources.every((source) => source.stats().bufferedBytes > MiB));
  const bytesRead = () => Number(/^rchar: (\d+)/m.exec(readFileSync('/proc/self/io', 'utf8'))[1]);
  const before = bytesRead();
  await server.close({timeout: 0});
  t.true(bytesRead() - before < 8 * MiB);
  for (const source of sources) await t.throwsAsync(collect(source), {code: 'ABORTED'});
  await until(() => task.stats().bufferedBytes === 0);
});

test.serial(
  'where files must have names, a spill file loses its own at once, and no task id is part of it',
  async (t) => {
    const {open} = fs.promises;
    const opened = [];
    fs.promises.open = (path, flags, mode) =>
      typeof flags === 'number'
        ? Promise.reject(Object.assign(new Error('as on NFS'), {code: 'ENOTSUP'}))
        : (opened.push(path), open(path, flags, mode));
    syncBuiltinESMExports();
    t.teardown(() => ((fs.promises.open = open), syncBuiltinESMExports()));

    const {output, read, files, directory} = await spillingFor(t);
    const taskId = '../escape';
    await writeAll(output({taskId}), idsOnly(8 * MiB));
    t.deepEqual(
      opened.map((path) => path.replace(/[\da-f-]{36}$/, '')),
      [`${directory}/gpu-exchange-`],
    );
    t.deepEqual(
      files().map((path) => statSync(path).mode & 0o777),
      [0o600],
    );
    t.deepEqual(readdirSync(directory), []);
    t.is(await countIds(read({taskId})), 2 * MiB);
  },
);

test('fuzzing: a spill file that is altered or cut anywhere gives CORRUPT_DATA, and no wrong row', async (t) => {
  const {output, read, files} = await spillingFor(t, {memoryLimit: 4 * KiB});
  const random = randomFrom(6);
  for (const run of sequence(Number(process.env.TEST_FUZZ_RUNS ?? 60))) {
    const taskId = `task ${run}`;
    const task = output({taskId, partitioning: run % 3 ? roundRobin(1) : arbitrary(1)});
    await writeAll(task, numbered(400));
    const [path] = files();
    const bytes = readFileSync(path);
    // Not the end, which may still be being written.
    const at = Math.floor(random() * bytes.length * 0.8);
    if (run % 5 === 0) {
      truncateSync(path, at);
    } else {
      const file = openSync(path, 'r+');
      writeSync(file, Uint8Array.of(bytes[at] ^ (1 + random() * 255)), 0, 1, at);
      closeSync(file);
    }

    const ids = [];
    const reading = async () => {
      for await (const table of read({taskId})) ids.push(...idsOf(table));
    };
    t.like(await reasonOf(reading()), {code: 'CORRUPT_DATA', taskId, remote: true});
    t.deepEqual(ids, sequence(ids.length));
    await t.throwsAsync(task.delivered(), {code: 'CORRUPT_DATA', message: /a spill file in/});
    await until(() => files().length === 0);
  }
});
