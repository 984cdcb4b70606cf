// What device tables do to the links under them.
import {cuda, deviceUsage, isEmulated, onDevice} from '../support/helpers/device.js';
import {subscribe, unsubscribe} from 'node:diagnostics_channel';
import test from 'ava';
import {ExchangeSource} from 'gpu-exchange';
import {optionsFor} from '../support/helpers/certificates.js';
import {runPair} from '../support/helpers/device-pair.js';
import {exchangeFor, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {start} from '../support/helpers/processes.js';
import {collect, idsOf, idsOnly, KiB, MiB, numbered, sequence} from '../support/helpers/tables.js';

// A GPU host may have no openssl, and a real stream that sleeps can hold up the others.
const emulated = isEmulated ? test.serial : test.skip;

emulated('over TLS, device tables go through pinned memory', async (t) => {
  const {producer, consumer} = await runPair(t, {node: optionsFor('tls'), producer: {tables: 6}});
  t.like(consumer, {rows: (6 * MiB) / 4, intact: true, memories: ['device']});
  t.is(producer.peers[0].transport, 'tls');
  for (const {direct, staged} of [producer.peers[0].deviceBytes, consumer.deviceBytes])
    t.true(direct === 0 && staged >= 6 * MiB);
});

emulated('a table that waits for device memory delays no other stream or peer', async (t) => {
  const program = start(t, 'device-stalled', {}, {GPU_EXCHANGE_DEVICE_LIMIT: MiB});
  t.deepEqual(await program.next(), {rows: [MiB / 4, MiB / 4], isStalled: true});
});

for (const side of ['producer', 'consumer']) {
  for (const [problem, env] of Object.entries({
    'would copy fragments': {EMULATOR_ZERO_COPY_FROM: Infinity},
    'fails on device memory': {EMULATOR_UCX_FAILS: 1},
  })) {
    emulated(`tables are staged where the ${side}'s UCX offers CUDA IPC, but ${problem}`, async (t) => {
      const {producer, consumer} = await runPair(t, {[side]: {env}});
      t.like(consumer, {rows: MiB / 4, intact: true, memories: ['device'], deviceBytes: {direct: 0, staged: MiB}});
      t.like(producer.peers[0], {transport: 'shm', deviceBytes: {direct: 0, staged: MiB}});
    });
  }
}

emulated('where UCX copies only small transfers in fragments, only those are staged', async (t) => {
  const trials = [];
  const note = (trial) => trials.push(trial);
  subscribe('gpu-exchange:link:trial', note);
  t.teardown(() => unsubscribe('gpu-exchange:link:trial', note));
  const exchange = await exchangeFor(t);
  const consumer = start(t, 'device-consumer', {source: exchange.source()}, {EMULATOR_ZERO_COPY_FROM: 200 * KiB});
  const output = exchange.output();
  t.is(await consumer.next(), 'open');
  t.like(trials, [{address: exchange.producer.address, directFrom: 256 * KiB}]);
  await output.write(await onDevice(idsOnly(128 * KiB)));
  await until(() => exchange.producer.stats().peers[0].deviceBytes);
  await writeAll(output, await onDevice(idsOnly(MiB, 32 * KiB)));
  t.like(await consumer.next(), {intact: true, deviceBytes: {direct: MiB, staged: 128 * KiB}});
});

// The emulator aborts if a worker is armed or destroyed during a copy.
for (const [cause, [code, interrupt]] of Object.entries({
  'the peer dies': ['PEER_LOST', (node, producer) => producer.child.kill('SIGKILL')],
  'the communicator closes': ['CLOSED', (node) => node.close({timeout: 0})],
})) {
  emulated(`a link outlasts the copy that is under way when ${cause}`, async (t) => {
    const [node, producer] = [await nodeFor(t), start(t, 'device-producer')];
    const source = new ExchangeSource(node, {address: await producer.next(), taskId: 'task', partition: 0});
    const failing = t.throwsAsync(collect(source), {code});
    await until(() => node.stats().peers[0]?.bytesReceived > 0);
    const [copies, {inUse}] = [cuda.count('ucxCopies'), deviceUsage()];
    cuda.holdUcxCopies();
    producer.child.send('go');
    await until(() => cuda.count('ucxCopies') > copies);
    await interrupt(node, producer);
    await failing;
    await until(() => deviceUsage().inUse <= inUse);
  });
}

(cuda.deviceCount() > 1 ? test.serial : test.skip)(
  "tables on another GPU than the communicator's are staged, with one warning",
  async (t) => {
    const warnings = [];
    const note = (warning) => warnings.push(warning);
    process.on('warning', note);
    t.teardown(() => process.off('warning', note));
    const exchange = await exchangeFor(t);
    const consumer = start(t, 'device-consumer', {source: exchange.source()});
    const output = exchange.output();
    t.is(await consumer.next(), 'open');
    const tables = await Promise.all([0, MiB / 4].map((first) => onDevice(idsOnly(MiB, first), {device: 1})));
    await writeAll(output, tables);
    t.like(await consumer.next(), {intact: true, deviceBytes: {direct: 0, staged: 2 * MiB}});
    t.is(warnings.length, 1);
    t.is(warnings[0].code, 'GPU_EXCHANGE_OTHER_DEVICE');
    t.regex(warnings[0].message, /on GPU 1 through the host, because the communicator has GPU 0/);
  },
);

// Last, since the device stays broken.
emulated('a device that has faulted is not tried, and host tables still get a link', async (t) => {
  const exchange = await exchangeFor(t, {transport: 'shm'});
  const trials = [];
  subscribe('gpu-exchange:link:trial', (trial) => trials.push(trial));
  cuda.fault(0);
  await writeAll(exchange.output(), numbered(3));
  t.deepEqual(idsOf(await collect(exchange.read())), sequence(3));
  t.deepEqual(trials, []);
});
