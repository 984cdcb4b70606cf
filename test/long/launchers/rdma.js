// Runs in the guest of scripts/lib/rdma-guest.js. Nothing is set but UCX_HOME, as a cluster's own modules would.
import {execFileSync} from 'node:child_process';
import {readFileSync} from 'node:fs';
import test from 'ava';
import {concat, Group, hash, RpcClient, RpcServer} from 'gpu-exchange';
import {nodeFor, unusedPort} from '../../support/helpers/exchange.js';
import {ENDLESS, Party, ROWS, settled, startTask, transfer} from '../../support/helpers/party.js';
import {costOfPeer} from '../../support/helpers/peer-cost.js';
import {cli} from '../../support/helpers/processes.js';
import {idsOf, idsOnly, KiB, MiB, numbered, sequence} from '../../support/helpers/tables.js';

// An emulated processor is slow, and must not be taken for a silent peer.
const ON_CARD = {host: '10.9.0.1', transport: 'network', peerTimeout: 120_000};
const OFF_CARD = {...ON_CARD, host: '10.8.0.1'};
const KILLS = Number(process.env.KILLS ?? 50);

const packets = () => Number(readFileSync('/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts', 'utf8'));
const transportsOf = (node) =>
  node.stats().peers.flatMap((peer) => (peer.address === node.address ? [] : peer.transport));
const RDMA = 'rc_verbs,ud_verbs';

/** The kernel numbers memory regions in turn. */
function registrations() {
  const regions = JSON.parse(execFileSync('rdma', ['--json', 'resource', 'show', 'mr']));
  return Math.max(...regions.map(({mrn}) => mrn));
}

/** Sends rows between two parties. Gives the reader's account of the link, and its warnings. */
async function linkOf(t, options, readerProcess, producerProcess = readerProcess) {
  const parties = await Promise.all([producerProcess, readerProcess].map((process) => Party.open(t, options, process)));
  for (const taskId of ['first', 'second']) t.is(await transfer(...parties, taskId), 2 * ROWS);
  const [[peer], warnings] = [await parties[1].ask('peers'), await parties[1].ask('warnings')];
  t.is(parties[0].stderr + parties[1].stderr, '');
  await Promise.all(parties.map((party) => party.kill()));
  return {...peer, warnings};
}

function assertFellBack(t, link, reason) {
  t.like(link, {transport: 'tcp', warnings: {length: 1, 0: {code: 'GPU_EXCHANGE_NO_RDMA'}}});
  t.regex(link.fallback, reason);
  t.regex(link.warnings[0].message, reason);
}

test.serial("a link on a card's interface needs no setting, and its rows go through the card", async (t) => {
  const before = packets();
  t.like(await linkOf(t, ON_CARD), {transport: RDMA, fallback: undefined, warnings: []});
  t.true(packets() - before > (4 * MiB) / (4 * KiB));
});

test.serial('a block is registered once, however many bodies it carries', async (t) => {
  const [server, client] = [await nodeFor(t, ON_CARD), await nodeFor(t, ON_CARD)];
  new RpcServer(server, {doGet: (ticket) => idsOnly(Number(ticket))});
  const call = async (bytes) => {
    for await (const table of new RpcClient(client, server.address).doGet(String(bytes))) table.free();
  };
  // Sizes grow within one class of block, so each body reaches further than the last.
  const counts = [];
  for (let bytes = 1028 * KiB; bytes < 1124 * KiB; bytes += 4 * KiB) counts.push(await call(bytes).then(registrations));
  t.true(counts.at(-1) - counts[0] < counts.length / 2, `${counts}`);
});

test.serial('each peer pins less than 8 MiB', async (t) => {
  const {pinned} = await costOfPeer(t, ON_CARD, 4);
  t.true(pinned > 0 && pinned <= 8);
});

test.serial('calls carry small and large messages both ways', async (t) => {
  const [server, client] = [await nodeFor(t, ON_CARD), await nodeFor(t, ON_CARD)];
  new RpcServer(server, {doExchange: (_, input) => input});
  const tables = [...sequence(300).map((i) => idsOnly(4 * KiB, i * KiB)), idsOnly(2 * MiB, 300 * KiB)];
  const echoed = await concat(new RpcClient(client, server.address).doExchange('echo', tables));
  t.deepEqual(idsOf(echoed), sequence(812 * KiB));
  t.deepEqual(transportsOf(client), [RDMA]);
});

test.serial('a group of three shuffles', async (t) => {
  const rendezvous = `${ON_CARD.host}:${await unusedPort()}`;
  const join = (rank) => Group.join({...ON_CARD, rank, size: 3, rendezvous, joinTimeout: 300_000});
  const groups = await Promise.all(sequence(3).map(join));
  const shuffle = (group) => concat(group.shuffle(numbered(20_000, 20_000 * group.rank), hash(['id'], 3)));
  const ids = (await Promise.all(groups.map(shuffle))).flatMap(idsOf);
  t.deepEqual(
    ids.sort((a, b) => a - b),
    sequence(60_000),
  );
  for (const {node} of groups) t.deepEqual(transportsOf(node), [RDMA, RDMA]);
  await Promise.all(groups.map((group) => group.close()));
});

test.serial('either side cancels in mid-stream, and the link goes on', async (t) => {
  for (const side of [0, 1]) {
    const parties = await Promise.all([Party.open(t, ON_CARD), Party.open(t, ON_CARD)]);
    const {serving, reading} = await startTask(...parties, ENDLESS);
    await parties[side].ask('cancel');
    t.like(await reading, {error: {code: 'ABORTED'}});
    // A producer whose only reader has left has nothing more to do.
    t.is((await serving).error?.code, side === 0 ? 'ABORTED' : undefined);
    await parties[side].ask('resume');
    t.is(await transfer(...parties, 'next'), 2 * ROWS);
    t.like(await parties[1].ask('peers'), [{transport: RDMA}]);
  }
});

test.serial(`${KILLS} producers are killed in mid-stream, and their reader's other link is undisturbed`, async (t) => {
  const [reader, healthy] = await Promise.all([Party.open(t, ON_CARD), Party.open(t, ON_CARD)]);
  const serving = healthy.ask('serve', {taskId: 'healthy', held: true});
  const reading = reader.ask('read', {taskId: 'healthy', addresses: [healthy.address]});
  await reader.ask('awaitTables', {taskId: 'healthy'});
  const {descriptors} = await reader.holdings();
  for (let kill = 0, next = new Party(t); kill < KILLS; kill++) {
    const [victim, taskId] = [next, `victim ${kill}`];
    next = new Party(t);
    // Several links die at once, which UCX is least ready for.
    const addresses = await victim.ask('serveApart', {...ON_CARD, count: 3, taskId, ...ENDLESS, rows: ROWS / 4});
    const read = reader.attempt('read', {taskId, addresses});
    await Promise.race([read, reader.ask('awaitTables', {taskId, count: 4 + (kill % 5)})]);
    await victim.kill();
    t.like(await read, {error: {code: 'PEER_LOST'}}, `kill ${kill}`);
  }
  await healthy.ask('release');
  t.deepEqual((await Promise.all([reading, serving]))[0], [ROWS]);
  t.is(await settled(async () => (await reader.holdings()).descriptors, descriptors), descriptors);
  t.is(reader.stderr, '');
});

test.serial('another card is used only when UCX_NET_DEVICES names it, which the warning says', async (t) => {
  assertFellBack(t, await linkOf(t, OFF_CARD), /plain0 belongs to no RDMA card.* set UCX_NET_DEVICES=rxe0:1 /);
  t.like(await linkOf(t, OFF_CARD, {env: {UCX_NET_DEVICES: 'rxe0:1'}}), {transport: RDMA, warnings: []});
});

test.serial('loopback stays on loopback, and a named interface means TCP, without a word', async (t) => {
  const before = packets();
  const quietly = {transport: 'tcp', fallback: undefined, warnings: []};
  t.like(await linkOf(t, {...ON_CARD, host: '127.0.0.1'}, {env: {UCX_NET_DEVICES: 'rxe0:1'}}), quietly);
  t.like(await linkOf(t, ON_CARD, {env: {UCX_NET_DEVICES: 'roce0'}}), quietly);
  t.is(packets(), before);
});

test.serial('without verbs on either side, the link is TCP and says why', async (t) => {
  const [bundled, named] = [{UCX_HOME: '', UCX_NET_DEVICES: 'rxe0:1'}, {GPU_EXCHANGE_UCX: process.env.UCX_HOME}];
  assertFellBack(t, await linkOf(t, ON_CARD, {env: bundled}, {}), /: no UCX with verbs was found/);
  assertFellBack(
    t,
    await linkOf(t, ON_CARD, {env: named}, {env: {GPU_EXCHANGE_UCX: 'bundled'}}),
    /at the peer, no UCX/,
  );
});

test.serial('with 8 MiB of locked memory, the link is TCP and says why', async (t) => {
  const launcher = ['prlimit', `--memlock=${8 * MiB}`, 'setpriv', '--bounding-set=-ipc_lock'];
  assertFellBack(t, await linkOf(t, ON_CARD, {launcher}), /only 8192 KiB of memory may be locked; raise ulimit -l/);
});

test.serial('where UCX sees no route from card to card, the link is TCP and says why', async (t) => {
  // That entry is the card's link-local IPv6 address.
  assertFellBack(t, await linkOf(t, ON_CARD, {env: {UCX_IB_GID_INDEX: '0'}}, {}), /unreachable/i);
});

test.serial('where packets do not get from card to card, the link is TCP and says why', async (t) => {
  // A dummy interface drops all that it is given, but the kernel delivers TCP between its own addresses.
  const card =
    'ip link add roce1 up type dummy; ip address add 10.9.0.2/24 dev roce1; rdma link add rxe1 type rxe netdev roce1';
  execFileSync('sh', ['-ec', card]);
  t.teardown(() => execFileSync('sh', ['-ec', 'rdma link delete rxe1; ip link delete roce1']));
  const parties = await Promise.all(
    ['10.9.0.1', '10.9.0.2'].map((host) =>
      Party.open(t, {...ON_CARD, host}, {env: {UCX_NET_DEVICES: host.endsWith('1') ? 'rxe0:1,roce0' : 'rxe1:1,roce0'}}),
    ),
  );
  t.is(await transfer(...parties, 'task'), 2 * ROWS);
  const [[peer], warnings] = [await parties[1].ask('peers'), await parties[1].ask('warnings')];
  assertFellBack(t, {...peer, warnings}, /nothing got through from card to card/);
});

test.serial('doctor shows the card and tries it', async (t) => {
  const {status, stdout} = await cli(['doctor']);
  t.is(status, 0, stdout);
  t.regex(stdout, /^UCX +1\.22\.\d+, found on this host/m);
  t.regex(stdout, /^Transports .*RDMA; RDMA cards: rxe0:1 \(Ethernet, active\)$/m);
  t.regex(stdout, /^RDMA +two processes exchanged their rows over rc_verbs/m);
  t.regex((await cli(['doctor'], {env: {UCX_HOME: ''}})).stdout, /! Links will use TCP, since no UCX with verbs/);
});
