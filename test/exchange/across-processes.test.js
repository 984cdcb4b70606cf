// Real processes, over real UCX.
import test from 'ava';
import {ExchangeClient, ExchangeSource} from 'gpu-exchange';
import {nodeFor, reasonOf, until, unusedPort} from '../support/helpers/exchange.js';
import {execute, fromRoot, start} from '../support/helpers/processes.js';
import {collect, GiB, MiB, sequence} from '../support/helpers/tables.js';

const ROWS_PER_TABLE = MiB / 4;

/** Checks that `source` yields the ids first, first + step and so on, and returns how many. */
async function countInOrder(source, first = 0, step = 1, onTable = () => {}) {
  let rows = 0;
  for await (const table of source) {
    const ids = table.toArrow().getChild('id').toArray();
    if (ids.some((id, row) => id !== first + (rows + row) * step)) throw new Error(`wrong ids after row ${rows}`);
    rows += ids.length;
    await onTable();
  }
  return rows;
}

async function producerFor(t, options) {
  const producer = start(t, 'producer', options);
  return {...producer, source: {address: await producer.next(), taskId: 'task', partition: 0}};
}

for (const [transport, name] of [
  ['auto', 'shm'],
  ['network', 'tcp'],
]) {
  test.serial(`${name}: a reader that starts before its producer's process gets every row`, async (t) => {
    const node = await nodeFor(t, {transport});
    const port = await unusedPort();
    const address = `ucx://127.0.0.1:${port}`;
    const reads = [0, 1, 2].map((partition) =>
      countInOrder(new ExchangeSource(node, {address, taskId: 'task', partition}), partition, 3),
    );
    const producer = await producerFor(t, {tables: 48, partitions: 3, node: {port}});
    t.deepEqual(await Promise.all(reads), Array(3).fill(16 * ROWS_PER_TABLE));
    t.like(await producer.next(), {error: undefined, stats: {rows: 48 * ROWS_PER_TABLE}});
    t.is(await producer.exited, 0);
    t.like(node.stats().peers, [{address, transport: name}]);
  });

  test.serial(`${name}: a producer that ends, closes and exits at once loses no tail to a slow reader`, async (t) => {
    const producer = await producerFor(t, {tables: 24, awaitDelivery: false});
    const source = new ExchangeSource(await nodeFor(t, {transport}), {...producer.source, bufferBytes: 2 * MiB});
    // It takes a table only once its buffer is full again, or all has been sent.
    const lagging = () => until(() => source.stats().bufferedBytes > 0 || source.stats().rows === 24 * ROWS_PER_TABLE);
    t.is(await countInOrder(source, 0, 1, lagging), 24 * ROWS_PER_TABLE);
    t.is(await producer.exited, 0);
  });

  test.serial(`${name}: a killed producer is PEER_LOST, named, and disturbs no other`, async (t) => {
    const node = await nodeFor(t, {transport});
    const healthy = await producerFor(t, {tables: 400});
    const reading = countInOrder(new ExchangeSource(node, healthy.source));
    // In mid-transfer, and while quiet.
    for (const options of [{tables: 8000}, {tables: 8000}, {tables: 3, end: false}]) {
      const victim = await producerFor(t, options);
      const source = new ExchangeSource(node, victim.source);
      const failing = reasonOf(countInOrder(source));
      await until(() => source.stats().tables >= 3);
      victim.child.kill('SIGKILL');
      const error = await failing;
      t.like(error, {code: 'PEER_LOST', peer: victim.source.address, taskId: 'task'});
      t.true(error.message.startsWith(`task "task" at ${victim.source.address}`));
    }
    t.is(await reading, 400 * ROWS_PER_TABLE);
  });

  test.serial(`${name}: a killed reader rejects delivered, and the other partition is served in full`, async (t) => {
    const producer = await producerFor(t, {tables: 200, partitions: 2, server: {memoryLimit: 16 * MiB}});
    const victim = start(t, 'consumer', {
      node: {transport},
      source: {...producer.source, bufferBytes: 8 * MiB},
      stopAfter: 2,
    });
    const reading = countInOrder(
      new ExchangeSource(await nodeFor(t, {transport}), {...producer.source, partition: 1}),
      1,
      2,
    );
    await victim.next();
    victim.child.kill('SIGKILL');
    t.is(await reading, 100 * ROWS_PER_TABLE);
    const {error} = await producer.next();
    t.like(error, {code: 'PEER_LOST', taskId: 'task'});
    t.regex(error.message, /lost the reader of partition 0 at ucx:/);
    t.is(await producer.exited, 0);
  });

  test.serial(`${name}: 10 GiB through a slow reader keep each process within its budget plus 200 MiB`, async (t) => {
    const half = (5 * GiB) / MiB;
    const producer = await producerFor(t, {tables: 2 * half, server: {spill: false}, reportFullAfter: half});
    // However the two are scheduled, the producer fills its budget in mid-stream: the reader waits there until it has.
    const consumer = start(t, 'consumer', {node: {transport}, source: producer.source, busyTime: 1, pauseAfter: half});
    t.is(await producer.next(), 'full');
    consumer.child.send('resume');
    const [sent, received] = await Promise.all([producer.next(), consumer.next()]);
    t.like(received, {rows: (10 * GiB) / 4, misplaced: 0, stats: {bytes: 10 * GiB}});
    t.like(sent, {error: undefined, stats: {bytes: 10 * GiB}});
    t.log(`peak memory in MiB: producer ${sent.peakMemory >> 20}, consumer ${received.peakMemory >> 20}`);
    t.true(sent.stats.peakBufferedBytes > 250 * MiB);
    t.true(sent.stats.peakBufferedBytes <= 256 * MiB && received.stats.peakBufferedBytes <= 64 * MiB);
    t.true(sent.peakMemory < (256 + 200) * MiB);
    t.true(received.peakMemory < (64 + 200) * MiB);
    t.deepEqual(await Promise.all([producer.exited, consumer.exited]), [0, 0]);
  });

  for (const ending of [
    'closing at once, twice',
    'closing under traffic',
    'process.exit under traffic',
    'leaving idle communicators open',
    'closing a group with a shuffle that nobody reads',
    'terminating worker threads under traffic',
    'many closes under traffic, which leak no descriptor or thread',
  ]) {
    test(`${name}: the process exits cleanly after ${ending}`, async (t) => {
      const options = JSON.stringify({ending, transport: transport === 'auto' ? 'shm' : transport});
      t.deepEqual(await execute(process.execPath, [fromRoot('test/support/programs/exits.js'), options]), {
        status: 0,
        stdout: '',
        stderr: '',
      });
    });
  }
}

test.serial('eight producer processes and a paused reader keep to its budget', async (t) => {
  const producers = await Promise.all(sequence(8).map(() => producerFor(t, {tables: 16})));
  const client = new ExchangeClient(await nodeFor(t), {
    partition: 0,
    bufferBytes: 4.5 * MiB,
    sources: producers.map(({source}) => source),
  });
  await until(() => client.stats().tables === 4);
  for await (const table of client) table.dispose();
  t.like(client.stats(), {rows: 8 * 16 * ROWS_PER_TABLE, peakBufferedBytes: 4 * MiB});
});

test('a process with another secret is UNAUTHENTICATED, and takes nothing', async (t) => {
  const {source} = await producerFor(t, {tables: 1});
  const error = await t.throwsAsync(collect(new ExchangeSource(await nodeFor(t, {secret: 'guess'}), source)));
  t.like(error, {code: 'UNAUTHENTICATED', peer: source.address});
  t.is(await countInOrder(new ExchangeSource(await nodeFor(t), source)), ROWS_PER_TABLE);
});

test('with UCX loaded, SIGHUP still ends the process', async (t) => {
  const producer = await producerFor(t, {tables: 1, end: false});
  await new ExchangeSource(await nodeFor(t), producer.source).schema();
  producer.child.kill('SIGHUP');
  t.is(await producer.exited, 'SIGHUP');
});
