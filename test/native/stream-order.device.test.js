// Nothing is read before it is ready, or reused while it is busy. project/emulator.device.test.js takes out each guard,
// and expects the test with its name to fail.
import {Caller, countsUp, cuda, isEmulated, onDevice, PATHS, readIdsLater, SLOW} from '../support/helpers/device.js';
import test from 'ava';
import {partition, roundRobin, single} from 'gpu-exchange';
import {runPair} from '../support/helpers/device-pair.js';
import {exchangeFor} from '../support/helpers/exchange.js';
import {collect, idsOnly, KiB, MiB} from '../support/helpers/tables.js';

// The emulator then puts off all work that no thread is blocked on.
process.env.EMULATOR_LAG = SLOW / 2;

const idsOnHost = async (table) => (await table.toHost()).toArrow().getChild('id').toArray();

for (const [path, env] of Object.entries(PATHS)) {
  test.serial(`a body is sent only once it is packed (${path})`, async (t) => {
    const {consumer} = await runPair(t, {env, consumer: {env: {EMULATOR_LAG: 0}}});
    t.like(consumer, {intact: true, rows: MiB / 4, deviceBytes: {[path]: MiB}});
  });

  test.serial(`a receive is posted only once its memory is free (${path})`, async (t) => {
    const limit = path === 'direct' ? 'GPU_EXCHANGE_DEVICE_LIMIT' : 'GPU_EXCHANGE_PINNED_LIMIT';
    const {consumer} = await runPair(t, {
      // A body that comes in an arena needs no receive.
      env: {...env, GPU_EXCHANGE_ARENA: 'off'},
      producer: {tasks: ['first', 'second'], server: {memoryLimit: 16 * MiB}, env: {EMULATOR_LAG: 0}},
      consumer: {script: 'reuse', env: {[limit]: MiB, EMULATOR_LAG: SLOW * 2}},
    });
    t.deepEqual(consumer, {intact: true});
  });
}

for (const [name, streamOf] of Object.entries({
  'its own': cuda.createStream,
  'the per-thread': () => 2n,
  'the legacy': () => 0n,
})) {
  test.serial(`kernels wait for the caller's stream (${name} one)`, async (t) => {
    const caller = new Caller(streamOf());
    // Opened first, so that the slow work is still going on when the kernels are queued.
    await partition(caller.table(idsOnly(4)), single());
    const table = caller.table(idsOnly(64 * KiB, 7));
    const {ptr, byteLength} = table.columns[0].buffers[1];
    cuda.delay(caller.stream, SLOW);
    cuda.write(ptr, new Uint8Array(idsOnly(byteLength).getChild('id').toArray().buffer), caller.stream);
    const [even] = await partition(table, roundRobin(2));
    t.true(countsUp(await idsOnHost(even), 0, 2));
  });
}

// With exact allocations, every buffer that is freed waits for the whole device. A GPU's streams share a few queues, so
// there a stream that waits for this test could stop the one that the test waits for.
(isEmulated && process.env.GPU_EXCHANGE_SLABS !== 'off' ? test.serial : test.skip)(
  "callers' streams that are busy hold up no other table",
  async (t) => {
    const table = await onDevice(idsOnly(KiB));
    const callers = Array.from({length: 6}, () => new Caller());
    const tables = callers.map((caller) => caller.table(idsOnly(KiB)));
    // Loading a kernel or growing a pool may wait for the whole device.
    await partition(table, roundRobin(2));
    for (const {stream} of callers) cuda.waitAtGate(stream);
    const waiting = tables.map((input) => partition(input, single()));
    t.is((await partition(table, roundRobin(2)))[0].numRows, KiB / 8);
    cuda.openGate();
    await Promise.all(waiting);
  },
);

test.serial('borrowed memory is held until the work before release() is done', async (t) => {
  const stream = cuda.createStream();
  const table = await onDevice(idsOnly(MiB));
  const borrowed = table.borrow(stream);
  table.dispose();
  cuda.delay(stream, SLOW);
  const ids = readIdsLater(borrowed);
  borrowed.release();
  // Enough to take every free range that the first table could have left.
  const others = [];
  for (let i = 0; i < 4; i++) others.push(await onDevice(idsOnly(MiB, 99)));
  t.true(countsUp(ids()));
  t.throws(() => borrowed.columns, {code: 'CLOSED'});
  borrowed.release();
});

test.serial("a borrower's stream waits for the table", async (t) => {
  const [, odd] = await partition(await onDevice(idsOnly(64 * KiB)), roundRobin(2));
  const borrowed = odd.borrow(cuda.createStream());
  t.true(countsUp(readIdsLater(borrowed)(), 1, 2));
  borrowed[Symbol.dispose]();
});

const WRITERS = {
  async 'a write settles'(output, table, overwrite) {
    await output.write(table);
    overwrite();
  },
  'the next item is pulled': (output, table, overwrite) =>
    output.write(
      (function* () {
        yield table;
        overwrite();
      })(),
    ),
  async 'partition() resolves'(output, table, overwrite) {
    const pieces = await partition(table, single());
    overwrite();
    await output.write(pieces);
  },
};

for (const [moment, write] of Object.entries(WRITERS)) {
  test.serial(`the caller's memory is free once ${moment}`, async (t) => {
    const exchange = await exchangeFor(t);
    const [output, table, other] = [exchange.output(), new Caller().table(idsOnly(64 * KiB)), cuda.createStream()];
    await write(output, table, () => {
      cuda.fill(table.columns[0].buffers[1].ptr, 0xee, 64 * KiB, other);
      cuda.synchronize(other);
    });
    await output.end();
    const [received] = await collect(exchange.read());
    t.true(countsUp(await idsOnHost(received)));
  });
}

(isEmulated ? test.serial : test.skip)("a batch is counted while the last one's rows move", async (t) => {
  const exchange = await exchangeFor(t, {memoryLimit: 4 * MiB});
  const output = exchange.output({partitioning: roundRobin(2)});
  const table = new Caller().table(idsOnly(2 * MiB - 64 * KiB));
  const before = cuda.count('overlaps');
  await output.write(table);
  t.is(output.stats().tables, 4);
  t.true(cuda.count('overlaps') > before);
});
