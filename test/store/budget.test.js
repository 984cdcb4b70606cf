// What outputs may hold together, and how they get on with each other.
import test from 'ava';
import {broadcast, roundRobin} from 'gpu-exchange';
import {exchangeFor, hasSettled, until, writeAll} from '../support/helpers/exchange.js';
import {withCluster} from '../support/helpers/fake-cluster.js';
import {countIds} from '../support/helpers/spill.js';
import {idsOnly, KiB, MiB, sequence} from '../support/helpers/tables.js';

test('an output that is being read keeps its share, however much another would hold', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 8 * MiB, spill: false});
  const {schema} = idsOnly(0);
  const [greedy, other] = [output({taskId: 'greedy', schema}), output({schema})];
  const [paused, source] = [read({taskId: 'greedy', bufferBytes: 1}), read({bufferBytes: 1})];
  await Promise.all([paused.schema(), source.schema()]);
  const writing = writeAll(greedy, idsOnly(32 * MiB));
  await until(() => greedy.stats().bufferedBytes > 4 * MiB && greedy.stats().blockedTime > 0);
  await other.write(idsOnly(MiB));
  t.like(other.stats(), {tables: 1, blockedTime: 0});
  await other.end();
  t.deepEqual(await Promise.all([countIds(source), countIds(paused)]), [MiB / 4, 8 * MiB]);
  await writing;
});

test('a share that lies idle fails no write that fits the limit', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 8 * MiB, spill: false, stallTimeout: 2000});
  const {schema} = idsOnly(0);
  const [task] = [output({schema}), output({taskId: 'idle', schema})];
  const sources = [read({bufferBytes: 1}), read({taskId: 'idle'})];
  await Promise.all(sources.map((source) => source.schema()));
  for (const i of sequence(30)) await task.write(idsOnly(256 * KiB, i * 64 * KiB));
  await task.end();
  t.is(await countIds(sources[0]), 30 * 64 * KiB);
});

test('the pieces of one absent reader do not hold on to the blocks that they shared, even without spilling', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 4 * MiB, spill: false, stallTimeout: 10_000});
  const task = output({partitioning: roundRobin(64)});
  const reading = sequence(63, 1).map((partition) => countIds(read({partition}), partition, 64));
  await writeAll(task, idsOnly(128 * MiB));
  t.deepEqual(await Promise.all([countIds(read(), 0, 64), ...reading]), Array(64).fill(MiB / 2));
  t.like(task.stats(), {spilledBytes: 0});
});

test.serial('what is read from disk for a peer that has stopped does not grow with its streams, or with time', (t) =>
  withCluster({memoryLimit: 2 * MiB}, async ({network, output, read}) => {
    const task = output(broadcast(32));
    await writeAll(task, idsOnly(8 * MiB));
    network.hold = ({kind}) => kind === 'body';
    const sources = sequence(32).map((partition) => read({partition}));
    await until(() => sources.every((source) => source.stats().bufferedBytes > 4 * MiB));
    await until(() => network.events.length > 0 && network.events.every(({kind}) => kind === 'body'));
    t.true(task.stats().peakBufferedBytes <= 2.5 * MiB);
    network.hold = () => false;
    t.deepEqual(await Promise.all(sources.map((source) => countIds(source))), Array(32).fill(2 * MiB));
  }),
);

test('a neighbour that keeps freeing memory does not keep a write from the shares that lie idle', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 16 * MiB, spill: false});
  const {schema} = idsOnly(0);
  const [task, neighbour] = [output({schema}), output({taskId: 'neighbour', schema})];
  const sources = [read({bufferBytes: 1}), read({taskId: 'neighbour'})];
  await Promise.all(sources.map((source) => source.schema()));
  const writing = writeAll(task, idsOnly(15 * MiB));
  const tables = sources[1][Symbol.asyncIterator]();
  while (!(await hasSettled(writing))) await neighbour.write(idsOnly(64)).then(() => tables.next());
  t.is(await countIds(sources[0]), 3.75 * MiB);
});

test('without spilling, unread rows may fill most of the limit, however they are mixed with those that are read', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 8 * MiB, spill: false, stallTimeout: 10_000});
  const task = output({partitioning: roundRobin(96)});
  const count = (partition) => countIds(read({partition}), partition, 96);
  const early = sequence(32).map((i) => count(3 * i));
  await writeAll(task, idsOnly(9 * MiB));
  const late = sequence(96).filter((partition) => partition % 3 > 0);
  t.deepEqual(await Promise.all([...early, ...late.map(count)]), Array(96).fill(24 * KiB));
});

test('small writes are gathered under an infinite limit', async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: Infinity});
  const task = output({schema: idsOnly(0).schema});
  const source = read({bufferBytes: Infinity});
  await source.schema();
  await writeAll(
    task,
    sequence(2000).map((i) => idsOnly(64, 16 * i)),
  );
  t.is(await countIds(source), 32_000);
  t.true(task.stats().tables < 1000);
});
