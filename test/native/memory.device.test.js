// Device memory: who holds it, its limits, bad descriptions of it, and a device that fails.
import {Caller, cuda, deviceUsage, isEmulated, onDevice, PATHS, SLOW} from '../support/helpers/device.js';
import {readdirSync, readFileSync} from 'node:fs';
import {readFile} from 'node:fs/promises';
import {setImmediate} from 'node:timers/promises';
import test from 'ava';
import {concat, ExchangeSource, partition, PackedTable, range, single} from 'gpu-exchange';
import {addon} from '../../dist/internals.js';
import {runPair} from '../support/helpers/device-pair.js';
import {exchangeFor, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {start} from '../support/helpers/processes.js';
import {collect, idsOf, idsOnly, KiB, MiB, numbered, sequence} from '../support/helpers/tables.js';

/** Undefined if the thread has ended, or if the file needs a privilege, as another thread's timer slack does. */
const aboutThread = (thread, file) => readFile(`/proc/${thread}/${file}`, 'utf8').catch(() => undefined);
const mayReadSlack = await aboutThread(process.ppid, 'timerslack_ns');

/** What the pool holds once it has given back all that it can. */
async function trimmed() {
  for (let i = 0; i < 2; i++) await addon().tendDevice(0, true);
  return deviceUsage();
}

test.serial('a slab that a peer has mapped is kept until that peer leaves', async (t) => {
  const exchange = await exchangeFor(t);
  const consumer = start(t, 'device-consumer', {source: exchange.source()});
  const [output, table] = [exchange.output(), await onDevice(idsOnly(MiB))];
  await output.write(table);
  table.dispose();
  await until(() => output.stats().tables > 0 && deviceUsage().inUse === 0);
  t.is(exchange.producer.stats().peers[0].deviceBytes.direct, MiB);
  t.true((await trimmed()).cached >= MiB);
  await output.end();
  await consumer.exited;
  await until(async () => (await trimmed()).cached === 0);
});

test.serial('the body of a direct transfer that is cut short is held until the peer has gone', async (t) => {
  const exchange = await exchangeFor(t, {memoryLimit: 4 * MiB});
  const consumer = start(t, 'device-consumer', {source: exchange.source(), script: 'freeze'});
  const [output, table] = [exchange.output(), await onDevice(idsOnly(MiB - 4096))];
  t.is(await consumer.next(), 'open');
  await output.write(table);
  table.dispose();
  // The table has been announced. No credit is heard of until this loop lets go.
  for (let i = 0; i < 100; i++) await undefined;
  while (!/\) T /.test(readFileSync(`/proc/${consumer.child.pid}/stat`, 'utf8')));
  await until(() => exchange.producer.stats().peers[0].deviceBytes?.direct > 0);
  await exchange.producer.close({timeout: 0});
  t.is((await trimmed()).inUse, MiB - 4096);
  consumer.child.kill('SIGKILL');
  await until(() => deviceUsage().inUse === 0);
});

// With exact allocations, every buffer that is freed waits for the whole device.
(isEmulated && process.env.GPU_EXCHANGE_SLABS !== 'off' ? test.serial : test.skip)(
  "while a slab's release waits for someone's long kernel, the pools go on serving and growing",
  async (t) => {
    const kept = await onDevice(idsOnly(KiB));
    cuda.waitAtGate(cuda.createStream());
    const frees = cuda.count('frees');
    (await onDevice(idsOnly(33 * MiB))).dispose();
    const isFreeing = () => cuda.count('frees') > frees;
    const trimming = until(async () => (await trimmed()) && isFreeing());
    await until(isFreeing);
    const tables = [...(await partition(kept, single())), await onDevice(idsOnly(65 * MiB))];
    t.deepEqual(idsOf(await tables[0].toHost()), sequence(KiB / 4));
    cuda.openGate();
    await trimming;
    for (const table of [kept, ...tables]) table.dispose();
  },
);

(mayReadSlack ? test.serial : test.skip)(
  'the thread that watches fences has no timer slack, and the event loop keeps its own',
  async (t) => {
    const caller = new Caller();
    const table = caller.table(numbered(3));
    cuda.delay(caller.stream, SLOW);
    (await concat(table)).dispose();
    const threads = readdirSync('/proc/self/task');
    const names = await Promise.all(threads.map((thread) => aboutThread(thread, 'comm')));
    t.is(await aboutThread(threads[names.indexOf('gpu-exchange-ev\n')], 'timerslack_ns'), '1\n');
    t.is(await aboutThread(process.pid, 'timerslack_ns'), await aboutThread(process.ppid, 'timerslack_ns'));
  },
);

test.serial('a table outlives its copies and its borrows outlive it', async (t) => {
  const table = await onDevice(numbered(20));
  t.like(table, {memory: 'device', numRows: 20});
  const [again, copy, borrowed] = [await table.toDevice(), await PackedTable.from(table), table.borrow(0n)];
  const partitioning = partition(table, single());
  await setImmediate();
  table.dispose();
  for (const other of [again, copy, await concat(borrowed), ...(await partitioning)]) {
    t.deepEqual(idsOf(await other.toHost()), sequence(20));
    other.dispose();
  }
  t.throws(() => table.borrow(0n), {code: 'CLOSED'});
  await t.throwsAsync(table.toHost(), {code: 'CLOSED'});
  t.true(deviceUsage().inUse > 0);
  borrowed.release();
  t.is(deviceUsage().inUse, 0);
  await t.throwsAsync(concat(borrowed), {code: 'CLOSED'});
});

test.serial('methods for the other memory say how to get there', async (t) => {
  const table = await onDevice(numbered(3));
  for (const method of ['toArrow', 'toIPC'])
    t.throws(() => table[method](), {code: 'UNSUPPORTED', message: /toHost\(\)/});
  const onHost = await table.toHost();
  t.throws(() => onHost.borrow(0n), {code: 'UNSUPPORTED', message: /toDevice\(\)/});
  t.throws(() => table.borrow(0), {code: 'INVALID_ARGUMENT', message: /stream/});
  t.throws(() => range(['id'], table), {code: 'INVALID_ARGUMENT', message: /boundaries/});
});

test.serial('a DeviceTable that is described wrongly is refused before a kernel can fault on it', async (t) => {
  const good = new Caller().table(numbered(64));
  const [id, name] = good.columns;
  const withId = (change) => ({...good, columns: [{...id, ...change}, name]});
  const values = id.buffers[1];
  const onHost = new Uint8Array(4096);
  for (const [table, code, message] of [
    [{...good, stream: 0}, 'INVALID_ARGUMENT', /stream to be an address/],
    [{...good, device: undefined}, 'INVALID_ARGUMENT', /device to be an integer/],
    [{...good, columns: [id]}, 'INVALID_ARGUMENT', /columns to be an array of 2/],
    [{...good, numRows: 63}, 'INVALID_ARGUMENT', /"id" has 64 rows, but numRows is 63/],
    [withId({buffers: [values]}), 'INVALID_ARGUMENT', /buffers of field "id" to be an array of 2/],
    [withId({buffers: [null, {...values, ptr: 8}]}), 'INVALID_ARGUMENT', /ptr of field "id"/],
    [
      withId({buffers: [null, {...values, ptr: cuda.addressOf(onHost)}]}),
      'INVALID_ARGUMENT',
      /"id" has a buffer that is not in the memory of device 0/,
    ],
    [
      withId({buffers: [null, {ptr: name.buffers[2].ptr + 1n, byteLength: 256}]}),
      'INVALID_ARGUMENT',
      /not aligned to 4/,
    ],
    [withId({buffers: [null, null]}), 'CORRUPT_DATA', /"id" has a buffer that is too short/],
    [withId({offset: 1}), 'CORRUPT_DATA', /"id" has a buffer that is too short/],
    [withId({nullCount: 3}), 'CORRUPT_DATA', /bitmap that is too short/],
  ]) {
    await t.throwsAsync(partition(table, single()), {code, message});
  }
  t.deepEqual(idsOf(await (await concat(good)).toHost()), sequence(64));
});

test.serial('at their limits the pools give OUT_OF_MEMORY, leak nothing, and take back forgotten tables', async (t) => {
  const program = start(t, 'device-pools', {}, {GPU_EXCHANGE_DEVICE_LIMIT: '8MiB', GPU_EXCHANGE_PINNED_LIMIT: '8MiB'});
  const {upload, partition: partitioning, inUse, reading} = await program.next();
  t.like([upload, partitioning, reading], Array(3).fill({code: 'OUT_OF_MEMORY'}));
  t.regex(
    upload.message,
    /4194304 bytes of memory on device 0: tables hold 5242880, and the limit \(GPU_EXCHANGE_DEVICE_LIMIT\) is 8388608/,
  );
  t.regex(reading.message, /pinned host memory.*GPU_EXCHANGE_PINNED_LIMIT/);
  t.is(inUse, 0);
  t.is(await program.exited, 0);
});

for (const [path, env] of Object.entries(PATHS)) {
  test.serial(`a fault at the reader fails its stream and later calls, and frees the producer (${path})`, async (t) => {
    const {consumer, producer} = await runPair(t, {
      env,
      producer: {end: false, tables: 2},
      consumer: {script: 'fault'},
    });
    t.like(consumer, {reading: {code: 'DEVICE_ERROR'}, later: {code: 'DEVICE_ERROR'}});
    // A direct transfer that the fault catches takes the link with it, before the producer can be told.
    t.regex(producer.error.code, path === 'direct' ? /^(DEVICE_ERROR|PEER_LOST)$/ : /^DEVICE_ERROR$/);
  });

  test.serial(`a fault at an idle producer fails its output and its readers (${path})`, async (t) => {
    const producer = start(t, 'device-producer', {end: false}, env);
    const source = new ExchangeSource(await nodeFor(t), {address: await producer.next(), taskId: 'task', partition: 0});
    producer.child.send('go');
    await source[Symbol.asyncIterator]().next();
    producer.child.send('fault');
    t.like(await t.throwsAsync(collect(source)), {code: 'DEVICE_ERROR', remote: true});
    t.like((await producer.next()).error, {code: 'DEVICE_ERROR'});
    t.is(await producer.exited, 0);
  });
}

test.serial('a fault leaves streams of host tables alone', async (t) => {
  const exchange = await exchangeFor(t, {transport: 'shm'});
  const onGpu = exchange.output({taskId: 'gpu'});
  await onGpu.write(await onDevice(numbered(3)));
  const [output, reading] = [exchange.output(), collect(exchange.read())];
  await output.write(numbered(3));
  cuda.fault(0);
  await t.throwsAsync(onGpu.delivered(), {code: 'DEVICE_ERROR'});
  await writeAll(output, numbered(3, 3));
  t.deepEqual(idsOf(await reading), sequence(6));
});
