// Retained outputs, and readers that go to another source.
import test from 'ava';
import {arbitrary, broadcast, ExchangeClient, ExchangeSource, roundRobin, single} from 'gpu-exchange';
import {exchangeFor, hasSettled, nodeFor, reasonOf, TRANSPORTS, until, writeAll} from '../support/helpers/exchange.js';
import {folderFor, start} from '../support/helpers/processes.js';
import {countIds, spillFiles} from '../support/helpers/spill.js';
import {collect, idsOf, idsOnly, MiB, numbered, readIds, sequence} from '../support/helpers/tables.js';

for (const transport of Object.keys(TRANSPORTS)) {
  test.serial(
    `${transport}: a retained output is read again from its start, in bounded memory, until it is released`,
    async (t) => {
      const directory = folderFor(t);
      const {server, output, read} = await exchangeFor(t, {transport, memoryLimit: 2 * MiB, spill: {directory}});
      const task = output({retain: true});
      const [rows] = await Promise.all([countIds(read()), writeAll(task, idsOnly(12 * MiB))]);
      await task.delivered();
      t.deepEqual([rows, await countIds(read()), await countIds(read())], Array(3).fill(3 * MiB));
      t.like(task.stats(), {rows: 3 * MiB});
      t.true(task.stats().peakBufferedBytes <= 2.6 * MiB);

      server.release('task');
      server.release('task');
      server.release('no such task');
      await until(() => task.stats().bufferedBytes === 0 && spillFiles(directory).length === 0);
      await t.throwsAsync(collect(read()), {code: 'ABORTED', message: /released/});
    },
  );
}

test('a reader that changes what it was given does not change what is retained', async (t) => {
  const {output, read} = await exchangeFor(t);
  await writeAll(output({retain: true}), idsOnly(MiB));
  for (const table of await collect(read())) table.toArrow().getChild('id').toArray().fill(7);
  t.is(await countIds(read()), MiB / 4);
});

for (const [name, partitioning] of Object.entries({roundRobin, broadcast, arbitrary})) {
  test(`${name}: the newest reader replaces the old, and one that leaves drops nothing`, async (t) => {
    const {output, read} = await exchangeFor(t);
    const task = output({retain: true, partitioning: partitioning(1)});
    await task.write(idsOnly(4 * MiB));
    for await (const table of read({bufferBytes: 1})) if (table) break;
    await task.delivered();
    t.false(task.signal.aborted);

    const old = read({bufferBytes: 1});
    await old[Symbol.asyncIterator]().next();
    const rows = countIds(read());
    await writeAll(task, idsOnly(4 * MiB, MiB));
    t.is(await rows, 2 * MiB);
    await t.throwsAsync(collect(old), {code: 'ABORTED', message: /a newer reader/});
  });
}

test('a consumer that is killed is retried, and only then is the output delivered', async (t) => {
  const {server, output, read, source} = await exchangeFor(t, {transport: 'shm'});
  const killReaderOf = async (taskId) => {
    const task = output({taskId, retain: true});
    await writeAll(task, idsOnly(8 * MiB));
    const consumer = start(t, 'consumer', {source: {...source(taskId), bufferBytes: MiB}, stopAfter: 2});
    await consumer.next();
    consumer.child.kill('SIGKILL');
    await consumer.exited;
    return task;
  };
  const retried = await killReaderOf('task');
  t.false(await hasSettled(retried.delivered()));
  t.is(await countIds(read()), 2 * MiB);
  await retried.delivered();

  const abandoned = await killReaderOf('other');
  server.release('other');
  await t.throwsAsync(abandoned.delivered(), {code: 'PEER_LOST'});
});

test('release lets a reader that is under way finish, and drops a partition that has none', async (t) => {
  const {server, output, read} = await exchangeFor(t);
  const task = output({retain: true, partitioning: roundRobin(2)});
  await writeAll(task, idsOnly(8 * MiB));
  const source = read({bufferBytes: 1});
  await source.schema();
  server.release('task');
  for (const partition of [0, 1])
    await t.throwsAsync(collect(read({partition})), {code: 'ABORTED', message: /released/});
  t.is(await countIds(source, 0, 2), MiB);
  await t.throwsAsync(task.delivered(), {code: 'ABORTED', message: /partition 1: the task was released/});
});

test('closing a server waits until a retained output has been read once', async (t) => {
  const {server, output, read} = await exchangeFor(t);
  await writeAll(output({retain: true}), numbered(5));
  const closing = server.close();
  t.false(await hasSettled(closing));
  t.deepEqual(await readIds(read()), sequence(5));
  await closing;
  await t.throwsAsync(collect(read()), {code: 'ABORTED', message: /closed/});
});

test('retry replaces a source that has yielded nothing, and drops the tables that had come from it', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  const errors = [];
  const client = new ExchangeClient(consumer, {
    partition: 0,
    sources: [source('steady'), source('attempt 1')],
    retry: async (error) => source(`attempt ${errors.push(error) + 1}`),
  });
  await writeAll(output({taskId: 'steady'}), numbered(3, 100));
  for (const attempt of [1, 2]) {
    const doomed = output({taskId: `attempt ${attempt}`});
    await doomed.write(numbered(5));
    await until(() => client.stats().rows === 8);
    doomed.abort('it crashed');
    await until(() => errors.length === attempt);
  }
  await writeAll(output({taskId: 'attempt 3'}), numbered(10));
  t.deepEqual(await readIds(client), [100, 101, 102, ...sequence(10)]);
  t.like(
    errors,
    [1, 2].map((attempt) => ({code: 'ABORTED', taskId: `attempt ${attempt}`})),
  );
  t.like(client.stats(), {rows: 13, bufferedBytes: 0});
  t.deepEqual(
    client.stats().sources.map(({rows}) => rows),
    [3, 0, 0, 10],
  );
});

test('retry is not asked once a row has been yielded', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  const client = new ExchangeClient(consumer, {partition: 0, sources: [source()], retry: () => t.fail()});
  const task = output();
  await task.write(numbered(5));
  t.deepEqual(idsOf((await client[Symbol.asyncIterator]().next()).value), sequence(5));
  task.abort('too late');
  await t.throwsAsync(collect(client), {code: 'ABORTED', message: /too late/});
});

test('a retry that declines, throws or names another of the sources fails the stream', async (t) => {
  const {consumer, output, source} = await exchangeFor(t);
  output().abort('it crashed');
  const failureWith = (retry) =>
    reasonOf(collect(new ExchangeClient(consumer, {partition: 0, sources: [source(), source('other')], retry})));
  t.like(await failureWith(async () => undefined), {code: 'ABORTED', taskId: 'task'});
  t.is(await failureWith(() => Promise.reject('no workers')), 'no workers');
  t.like(await failureWith(() => source('other')), {code: 'INVALID_ARGUMENT'});
  t.like(await failureWith(() => 'a task'), {code: 'INVALID_ARGUMENT'});
  t.throws(() => new ExchangeClient(consumer, {partition: 0, retry: 3}), {code: 'INVALID_ARGUMENT'});
});

test('retry follows a producer process that was killed to its successor', async (t) => {
  const doomed = start(t, 'producer', {tables: 8});
  const sources = [{address: await doomed.next(), taskId: 'task'}];
  const retry = async ({code}) => {
    t.is(code, 'PEER_LOST');
    return {address: await start(t, 'producer', {tables: 8}).next(), taskId: 'task'};
  };
  const client = new ExchangeClient(await nodeFor(t), {partition: 0, sources, retry, bufferBytes: 3 * MiB});
  await until(() => client.stats().tables > 0);
  doomed.child.kill('SIGKILL');
  await until(() => client.stats().sources.length === 2);
  t.is(await countIds(client), 2 * MiB);
});

test('a late reader hears at once what became of a task, even after its server has closed', async (t) => {
  const {server, output, read, consumer, source} = await exchangeFor(t);
  output({taskId: 'aborted'}).abort('out of luck');
  await writeAll(output({taskId: 'read', partitioning: single()}), numbered(1));
  await collect(read({taskId: 'read'}));
  await server.close();
  const late = (taskId) =>
    collect(new ExchangeSource(consumer, {...source(taskId), partition: 0, openTimeout: Infinity}));
  await t.throwsAsync(late('aborted'), {code: 'ABORTED', message: /out of luck/});
  await t.throwsAsync(late('read'), {code: 'ALREADY_EXISTS'});
});

test('a task that is read while its server is closing is remembered as read', async (t) => {
  const {server, output, read} = await exchangeFor(t);
  await writeAll(output(), numbered(1));
  await Promise.all([server.close(), collect(read())]);
  await t.throwsAsync(collect(read()), {code: 'ALREADY_EXISTS'});
});
