// Large bodies between two sides on one host are read where their sender made them.
import test from 'ava';
import {broadcast, ExchangeSource, roundRobin, RpcClient, RpcServer} from 'gpu-exchange';
import {addon, AS_SLICE} from '../../dist/internals.js';
import {exchangeFor, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {hasNamespaces} from '../support/helpers/namespaces.js';
import {ENDLESS, Party, ROWS, settled, transfer} from '../support/helpers/party.js';
import {start} from '../support/helpers/processes.js';
import {arenasOf} from '../support/helpers/resources.js';
import {collect, idsOnly, KiB, MiB} from '../support/helpers/tables.js';

const SHM = {transport: 'shm'};
const ARENA_BYTES = 128 * MiB;

const idsIn = (table) => table.toArrow().getChild('id').toArray();
const residentBytes = (pid) => arenasOf(pid).reduce((total, {resident}) => total + resident, 0);

function isInArena(table) {
  const address = addon().blockAddress(table[AS_SLICE]().packed.block.id);
  return arenasOf('self').some(({start, end}) => start <= address && address < end);
}

/** The number of rows, if their ids are `first`, `first + step` and so on. */
function countOf(tables, first = 0, step = 1) {
  let count = 0;
  for (const table of tables) for (const id of idsIn(table)) if (id !== first + step * count++) return 'a wrong row';
  return count;
}

function countCopies(t) {
  const [native, copies] = [addon(), {count: 0}];
  const {copyIntoArena} = native;
  native.copyIntoArena = (...args) => (copies.count++, copyIntoArena(...args));
  t.teardown(() => (native.copyIntoArena = copyIntoArena));
  return copies;
}

function* batches(count, bytes) {
  for (let i = 0; i < count; i++) yield idsOnly(bytes, (i * bytes) / 4);
}

for (const [name, count, bytes] of [
  ['large writes', 4, 4 * MiB],
  ['gathered writes', 256, 64 * KiB],
]) {
  test.serial(`${name} are packed into the arena of a reader that is there, and read in place`, async (t) => {
    const {output, read} = await exchangeFor(t, SHM);
    const task = output({partitioning: roundRobin(count > 4 ? 1 : 2), schema: idsOnly(0).schema});
    const readers = task.stats().partitions.map((_, partition) => read({partition}));
    await Promise.all(readers.map((reader) => reader.schema()));
    const copies = countCopies(t);
    const [, ...shares] = await Promise.all([writeAll(task, batches(count, bytes)), ...readers.map(collect)]);
    for (const [partition, tables] of shares.entries()) {
      t.is(countOf(tables, partition, shares.length), (4 * MiB) / shares.length);
      t.true(tables.filter(({byteLength}) => byteLength >= 128 * KiB).every(isInArena));
      for (const table of tables) table.free();
    }
    t.is(copies.count, 0);
  });
}

test.serial("a call's messages are read in place too", async (t) => {
  const [server, client] = [await nodeFor(t, SHM), await nodeFor(t, SHM)];
  new RpcServer(server, {doGet: () => batches(4, 2 * MiB)});
  const tables = await collect(new RpcClient(client, server.address).doGet('ticket'));
  t.is(countOf(tables), 2 * MiB);
  t.true(tables.every(isInArena));
  for (const table of tables) table.free();
});

test.serial(
  'a reader that keeps more than its share of the arena gets the rest through UCX, and every table stays right',
  async (t) => {
    const {output, read} = await exchangeFor(t, {...SHM, memoryLimit: 32 * MiB, spill: false});
    const [, tables] = await Promise.all([writeAll(output(), batches(48, 4 * MiB)), collect(read())]);
    t.is(countOf(tables), 48 * MiB);
    const inArena = tables.filter(isInArena).reduce((total, {byteLength}) => total + byteLength, 0);
    t.true(inArena > 64 * MiB && inArena <= 68 * MiB, `${inArena}`);

    // What it frees is used again, and what it keeps is not.
    const [kept] = tables.splice(0, 1);
    for (const table of tables) table.free();
    const [, later] = await Promise.all([
      writeAll(output({taskId: 'later'}), idsOnly(32 * MiB, 7)),
      collect(read({taskId: 'later'})),
    ]);
    t.true(later.every(isInArena));
    t.deepEqual([countOf(later, 7), countOf([kept])], [8 * MiB, kept.numRows]);
    for (const table of [kept, ...later]) table.free();
  },
);

test.serial("a reader's share counts the pages that small bodies round up to", async (t) => {
  const [server, client] = [await nodeFor(t, SHM), await nodeFor(t, SHM)];
  new RpcServer(server, {doGet: () => batches(500, 260 * KiB)});
  const tables = await collect(new RpcClient(client, server.address).doGet('ticket'));
  t.is(countOf(tables), 500 * 65 * KiB);
  const kept = tables.filter(isInArena).length;
  t.true(kept > 100 && (kept - 1) * 320 * KiB <= 68 * MiB, `${kept}`);
  for (const table of tables) table.free();
});

test.serial("an arena's pages take the place of the host pool's, where rows came before their reader", async (t) => {
  const {output, read} = await exchangeFor(t, {...SHM, spill: false});
  const task = output();
  for (const batch of batches(32, 4 * MiB)) await task.write(batch);
  const held = () => addon().poolUsage().inUse + addon().poolUsage().cached;
  const loop = read({bufferBytes: 8 * MiB})[Symbol.asyncIterator]();
  for (let rows = 0, table; rows < 32 * MiB; table.free()) rows += (table = (await loop.next()).value).numRows;
  const before = held();
  for (const batch of batches(24, 4 * MiB)) await task.write(batch);
  t.true(residentBytes('self') > 80 * MiB);
  t.true(held() < before + 24 * MiB, `${before} became ${held()}`);
  task.abort();
});

for (const [name, options] of Object.entries({retained: {retain: true}, broadcast: {partitioning: broadcast(2)}})) {
  test.serial(`${name} rows are whole for the next reader, whatever the first did to its own`, async (t) => {
    const {output, source} = await exchangeFor(t, SHM);
    const task = output({...options, schema: idsOnly(0).schema});
    const [one, other] = [await nodeFor(t, SHM), await nodeFor(t, SHM)];
    const first = new ExchangeSource(one, {...source(), partition: 0});
    await first.schema();
    const [, tables] = await Promise.all([writeAll(task, batches(4, 4 * MiB)), collect(first)]);
    for (const table of tables) idsIn(table).fill(-1);
    await one.close();
    const again = await collect(new ExchangeSource(other, {...source(), partition: options.retain ? 0 : 1}));
    t.is(countOf(again), 4 * MiB);
    t.true(tables.every((table) => idsIn(table).every((id) => id === -1)));
    for (const table of [...tables, ...again]) table.free();
  });
}

test.serial('a table outlives its killed producer, and then holds no memory but its own', async (t) => {
  const producer = start(t, 'producer', {tables: 64, awaitDelivery: true, end: false});
  const node = await nodeFor(t);
  const loop = new ExchangeSource(node, {address: await producer.next(), taskId: 'task', partition: 0})[
    Symbol.asyncIterator
  ]();
  const tables = [];
  for (let rows = 0; rows < 16 * MiB; rows += tables.at(-1).numRows) tables.push((await loop.next()).value);
  t.is(countOf(tables), 16 * MiB);
  const [kept] = tables.splice(tables.length >> 1, 1);
  const [first, {numRows}] = [idsIn(kept)[0], kept];
  for (const table of tables) table.free();
  t.true(isInArena(kept) && residentBytes('self') > 32 * MiB);

  producer.child.kill('SIGKILL');
  await t.throwsAsync(loop.next(), {code: 'PEER_LOST'});
  t.true(await settled(() => residentBytes('self') <= kept.byteLength + 192 * KiB, true));
  t.is(countOf([kept], first), numRows);
  kept.free();
  t.deepEqual(arenasOf('self'), []);
});

test.serial('the producer lets go of a reader that is killed, and of pages that a link no longer uses', async (t) => {
  const [producer, victim, other] = await Promise.all([0, 1, 2].map(() => Party.open(t)));
  t.is(await transfer(producer, other, 'first', 16), 16 * ROWS);
  t.true(residentBytes(producer.pid) > MiB);
  const serving = producer.attempt('serve', ENDLESS);
  void victim.attempt('read', {addresses: [producer.address], dispose: false});
  await victim.ask('awaitTables', {count: 8});
  t.is(arenasOf(producer.pid).length, 4);
  await victim.kill();
  t.is((await serving).error.code, 'PEER_LOST');
  await until(() => arenasOf(producer.pid).length === 2);
  await other.holdings();
  t.true(await settled(() => residentBytes(producer.pid) <= 128 * KiB, true));
});

for (const [name, options] of Object.entries({
  'GPU_EXCHANGE_ARENA=off': {env: {GPU_EXCHANGE_ARENA: 'off'}},
  'a limit on the size of files': {launcher: ['sh', '-c', 'ulimit -f 1024 && exec "$@"', 'sh']},
})) {
  test.serial(`with ${name} on one side, UCX carries every body`, async (t) => {
    const [limited, other] = await Promise.all([Party.open(t, SHM, options), Party.open(t, SHM)]);
    t.is(await transfer(limited, other, 'there', 6), 6 * ROWS);
    t.is(await transfer(other, limited, 'back', 6), 6 * ROWS);
    t.deepEqual([arenasOf(limited.pid), arenasOf(other.pid), limited.stderr + other.stderr], [[], [], '']);
  });
}

(hasNamespaces ? test.serial : test.serial.skip)("a container's tiny /dev/shm does no harm", async (t) => {
  const mount = 'mount -t tmpfs -o size=4k tiny /dev/shm && exec "$@"';
  const launcher = ['unshare', '--map-root-user', '--mount', 'sh', '-c', mount, 'sh'];
  const [producer, consumer] = await Promise.all([0, 1].map(() => Party.open(t, {}, {launcher})));
  t.is(await transfer(producer, consumer, 'task', 100), 100 * ROWS);
  t.is(producer.stderr + consumer.stderr, '');
});

test.serial('a reader whose link has closed discards nothing while the sender may be using it', async (t) => {
  const native = addon();
  const {handle: arena, descriptor} = native.createArena('gpu-exchange-test');
  const peer = native.mapPeerArena(descriptor, process.pid);
  native.hideArena(arena);
  const body = native.blockOfBytes(new Uint8Array(MiB).fill(7));
  const [first] = [await native.copyIntoArena(arena, body), await native.copyIntoArena(arena, body)];
  const kept = native.takeFromArena(peer, first, MiB);
  const before = residentBytes('self');
  native.closePeerArena(peer);
  native.trimPool();
  t.true(before >= 2 * MiB && residentBytes('self') >= before);
  native.closeArena(arena);
  native.trimPool();
  t.true(residentBytes('self') <= MiB + 64 * KiB);
  t.true(native.bytesOfBlock(kept).every((byte) => byte === 7));
  for (const block of [body, kept]) native.release(block);
});

test.serial('a place that the sender cannot have handed over is refused', async (t) => {
  const native = addon();
  const {handle: arena, descriptor} = native.createArena('gpu-exchange-test');
  const peer = native.mapPeerArena(descriptor, process.pid);
  const body = native.allocate(MiB);
  const offset = await native.copyIntoArena(arena, body);
  const refuses = (at, size) => t.throws(() => native.takeFromArena(peer, at, size), {code: 'CORRUPT_DATA'});
  for (const at of [0, offset + 1, offset + 2 * MiB, ARENA_BYTES, 2 ** 32 - 64]) refuses(at, MiB);
  for (const size of [64, ARENA_BYTES, 2 ** 32]) refuses(offset, size);
  const taken = native.takeFromArena(peer, offset, MiB);
  refuses(offset, MiB);
  for (const block of [body, taken]) native.release(block);
  native.closeArena(arena);
  native.closePeerArena(peer);
  t.deepEqual(arenasOf('self'), []);
});
