// What travels together, and what that costs on the wire.
import {makeVector, Table} from 'apache-arrow';
import test from 'ava';
import {hash, roundRobin, RpcClient, RpcServer} from 'gpu-exchange';
import {exchangeFor, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {groupFor} from '../support/helpers/group.js';
import {countIds} from '../support/helpers/spill.js';
import {collect, idsOf, idsOnly, KiB, MiB, numbered, readIds, sequence} from '../support/helpers/tables.js';
import {recordMessages} from '../support/helpers/wire.js';

test.serial('a thousand partitions of one reader travel in a few bodies', async (t) => {
  const [group] = await groupFor(t, 1);
  const messages = recordMessages(t);
  const tables = await collect(group.shuffle(idsOnly(8 * MiB), roundRobin(1000)));
  t.is(new Set(tables.map(({partition}) => partition)).size, 1000);
  t.true(tables.every((table) => idsOf(table).every((id) => id % 1000 === table.partition)));
  t.true(messages.ofType('body').length <= 8);
});

test.serial('a tiny body needs no offer, and a reader without room is sent only so many', async (t) => {
  const {output, read} = await exchangeFor(t, {transport: 'shm', memoryLimit: 64 * KiB, spill: false});
  const messages = recordMessages(t);
  await writeAll(output({taskId: 'tiny'}), numbered(10));
  t.deepEqual(await readIds(read({taskId: 'tiny'})), sequence(10));
  t.deepEqual([messages.ofType('offer').length, messages.ofType('body').length], [0, 1]);

  messages.clear();
  const [task, source] = [output(), read({bufferBytes: 1})];
  const writing = writeAll(task, idsOnly(MiB));
  await until(() => messages.ofType('offer').length > 0);
  const ungranted = messages.ofType('body').slice(1);
  t.true(ungranted.length > 0 && ungranted.reduce((bytes, {inline}) => bytes + inline, 0) <= 128 * KiB);
  t.is(await countIds(source), MiB / 4);
  await writing;
});

test.serial("a partition's small pieces are joined, from memory and disk, and both sides count alike", async (t) => {
  const {output, read} = await exchangeFor(t, {memoryLimit: 2 * MiB});
  const task = output({partitioning: roundRobin(256)});
  await writeAll(task, idsOnly(8 * MiB));
  t.true(task.stats().spilledBytes > 0 && task.stats().partitions[3].tables >= 16);
  const source = read({partition: 3});
  t.is(await countIds(source, 3, 256), 8 * KiB);
  const {tables, bytes} = source.stats();
  t.is(tables, 1);
  t.like(task.stats().partitions[3], {tables, bytes});
});

test.serial("a body of several tables stays within its reader's budget", async (t) => {
  const [group] = await groupFor(t, 1);
  const stream = group.shuffle(idsOnly(8 * MiB), roundRobin(1000), {bufferBytes: 100 * KiB});
  await collect(stream);
  t.like(stream.stats(), {rows: 2 * MiB});
  t.true(stream.stats().peakBufferedBytes <= 100 * KiB);
});

test.serial("a call's small messages share bodies, and stay as they were sent", async (t) => {
  const [near, far] = [await nodeFor(t, {transport: 'shm'}), await nodeFor(t, {transport: 'shm'})];
  const rowsOf = (i) => (i * 7) % 23;
  const metadataOf = (i) => [undefined, new Uint8Array(), Uint8Array.of(i % 256, 1)][i % 3];
  const sent = sequence(2000).map((i) => ({table: numbered(rowsOf(i), i), appMetadata: metadataOf(i)}));
  new RpcServer(far, {doGet: () => sent});
  const messages = recordMessages(t);
  const received = await collect(new RpcClient(near, far.address).doGet(''));
  t.deepEqual(
    received.map((table) => [idsOf(table), table.appMetadata]),
    sent.map((_, i) => [sequence(rowsOf(i), i), metadataOf(i)]),
  );
  t.true(messages.ofType('body').length < sent.length / 4);
});

test.serial('2,000 columns in 200 partitions take less than twice their size, with their headers', async (t) => {
  const {output, read, producer} = await exchangeFor(t, {transport: 'shm', memoryLimit: 64 * MiB});
  const [columns, rows] = [2000, 4000];
  const columnOf = (c) => makeVector(Int32Array.from({length: rows}, (_, row) => row + c));
  const table = new Table(Object.fromEntries(sequence(columns).map((c) => [`c${c}`, columnOf(c)])));
  const task = output({partitioning: hash(['c0'], 200)});
  await writeAll(task, table);
  t.true(task.stats().bytes < 2 * columns * rows * 4);

  const [piece] = await collect(read({partition: 7}));
  const [first, last] = ['c0', 'c1999'].map((name) => Array.from(piece.toArrow().getChild(name).toArray()));
  t.deepEqual(
    last,
    first.map((value) => value + 1999),
  );
  // The rest is the schema.
  t.true(producer.stats().peers[0].bytesSent < 2 * columns * task.stats().partitions[7].rows * 4 + 128 * KiB);
});
