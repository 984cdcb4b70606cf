// Which way the bytes go: shared memory or the network, and which interfaces.
import {networkInterfaces} from 'node:os';
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {hasNamespaces, sharingSegments, twoHosts} from '../support/helpers/namespaces.js';
import {ENDLESS, Party, ROWS, startTask, transfer} from '../support/helpers/party.js';
import {start} from '../support/helpers/processes.js';
import {listenersOf} from '../support/helpers/resources.js';

const testInNamespaces = hasNamespaces ? test.serial : test.serial.skip;
const hasIPv6 = networkInterfaces().lo.some(({address}) => address === '::1');
const readFrom = (consumer, {address}) => consumer.attempt('read', {addresses: [address]});

testInNamespaces('when segments run out, auto says so and uses the network, and shm is UNSUPPORTED', async (t) => {
  const {first, second, limit} = await sharingSegments(t);
  const transports = [];
  // Each limit makes another step fail, on one side or both.
  for (const segments of [0, 1, 2, 3, 4, 5, 6, 100]) {
    limit(segments);
    await Promise.all([first.open(), second.open()]);
    t.is(await transfer(first, second, 'task', 20), 20 * ROWS);
    const [[theirs], [ours]] = [await first.ask('peers'), await second.ask('peers')];
    t.is(theirs.transport, ours.transport);
    for (const {transport, fallback} of [theirs, ours])
      t.regex(fallback ?? 'none', transport === 'tcp' ? /shm|memory/ : /^none$/);
    transports.push(ours.transport);
    await Promise.all([first.ask('close'), second.ask('close')]);
  }
  t.deepEqual([transports[0], transports.at(-1)], ['tcp', 'shm']);
  t.like(await second.ask('warnings'), {length: 1, 0: {code: 'GPU_EXCHANGE_NO_SHM'}});

  limit(0);
  await Promise.all([first.open(), second.open({transport: 'shm'})]);
  const {error} = await readFrom(second, first);
  t.is(error.code, 'UNSUPPORTED');
  t.regex(error.message, /shared memory is required, but cannot be used/);
  t.is(first.stderr + second.stderr, '');
});

const APART = {transport: 'tcp', fallback: 'the peer has another user, or IPC, network or PID namespace'};

for (const [name, flags] of Object.entries({IPC: ['-ri'], PID: ['-rp', '--kill-child', '--mount-proc']})) {
  testInNamespaces(
    `a peer in another ${name} namespace is reached over the network, or refused under shm`,
    async (t) => {
      const [inside, outside] = await Promise.all([
        Party.open(t, {}, {launcher: ['unshare', ...flags]}),
        Party.open(t),
      ]);
      t.is(await transfer(inside, outside, 'task'), 2 * ROWS);
      t.like(await outside.ask('peers'), [APART]);
      await outside.open({transport: 'shm'});
      t.like(await readFrom(outside, inside), {error: {code: 'UNSUPPORTED'}});
    },
  );
}

testInNamespaces(
  'a peer in another network namespace could not be woken through shared memory, so that is not tried',
  async (t) => {
    const {near, far, hosts} = await twoHosts(t);
    await Promise.all([near.open({host: hosts[0]}), far.open({host: hosts[1]})]);
    t.is(await transfer(near, far, 'task'), 2 * ROWS);
    t.like(await far.ask('peers'), [APART]);
  },
);

testInNamespaces(
  'by default nothing listens beyond loopback, and a dial beyond it is refused with the remedy',
  async (t) => {
    const {near, far, hosts} = await twoHosts(t);
    const neighbour = new Party(t, {
      launcher: ['nsenter', '-t', `${near.pid}`, '--preserve-credentials', '-U', '-n'],
      env: {UCX_NET_DEVICES: 'all'},
    });
    await Promise.all([near.open(optionsFor('tcp')), neighbour.open(), far.open({host: hosts[1]})]);
    t.is(await transfer(near, neighbour, 'local'), 2 * ROWS);
    const {error} = await readFrom(near, far);
    t.is(error.code, 'INVALID_ARGUMENT');
    t.regex(error.message, /confined to loopback; create it with the host option/);
    // The communicator's port, and UCX's.
    for (const {pid} of [near, neighbour])
      t.deepEqual(
        listenersOf(pid).map(({isLoopback}) => isLoopback),
        [true, true],
      );
  },
);

for (const [kind, hosts] of [
  ['tcp', ['10.0.0.1', '10.0.0.2']],
  ['tls', ['10.0.0.1', '10.0.0.2']],
  ...(hasIPv6 ? [['tcp', ['fd00::1', 'fd00::2']]] : []),
]) {
  testInNamespaces(
    `${kind}: a cut link to ${hosts[1]} is PEER_LOST at both ends, and works again once mended`,
    async (t) => {
      const {near, far, cut, mend} = await twoHosts(t, hosts);
      await Promise.all(
        [near, far].map((party, i) => party.open({...optionsFor(kind), host: hosts[i], peerTimeout: 2000})),
      );
      const {serving, reading} = await startTask(near, far, ENDLESS);
      cut();
      for (const {error} of await Promise.all([serving, reading])) {
        t.is(error.code, 'PEER_LOST');
        t.regex(error.message, /silent for the peerTimeout/);
      }
      mend();
      t.is(await transfer(near, far, 'again'), 2 * ROWS);
    },
  );
}

testInNamespaces(
  "tls: a remote reader is not known by its loopback address, which could be a neighbour's",
  async (t) => {
    const {near, far, hosts} = await twoHosts(t);
    await Promise.all([near.open({...optionsFor('tls'), host: hosts[0]}), far.open(optionsFor('tls'))]);
    t.is(await transfer(near, far, 'task'), 2 * ROWS);
    t.regex((await near.ask('peers'))[0].address, /^ucx:\/\/10\.0\.0\.2:/);
  },
);

(hasIPv6 ? test.serial : test.serial.skip)('every kind of link works on ::1', async (t) => {
  const [producer, consumer] = [new Party(t), new Party(t)];
  for (const kind of ['shm', 'tcp', 'tls']) {
    await Promise.all([producer.open({...optionsFor(kind), host: '::1'}), consumer.open(optionsFor(kind))]);
    t.regex(producer.address, /^ucx:\/\/\[::1\]:\d+$/);
    t.is(await transfer(producer, consumer, 'task'), 2 * ROWS);
    t.like(await consumer.ask('peers'), [{transport: kind}]);
  }
});

test.serial('a network device that does not exist is refused at the start, with the alternatives', async (t) => {
  const {error} = await new Party(t, {env: {UCX_NET_DEVICES: 'absent0'}}).attempt('open');
  t.is(error.code, 'INVALID_ARGUMENT');
  t.regex(error.message, /"absent0", which names no device here; .*choose from .*\blo\b/);
});

for (const kind of ['shm', 'tcp', 'tls']) {
  test.serial(`${kind}: 64 peers connect at once, and leave nothing behind`, async (t) => {
    const producer = await Party.open(t, optionsFor(kind));
    const crowdOf = async (count) => {
      const serving = producer.ask('serve', {partitions: count});
      const crowd = start(t, 'crowd', {address: producer.address, count, node: optionsFor(kind)});
      t.deepEqual(await crowd.next(), Array(count).fill(ROWS / count));
      await serving;
      t.deepEqual(
        (await producer.ask('peers')).map(({transport}) => transport),
        Array(count).fill(kind),
      );
      crowd.child.send('leave');
      t.is(await crowd.exited, 0);
      await producer.ask('close');
    };
    await crowdOf(1);
    const before = await producer.baseline();
    await producer.open(optionsFor(kind));
    await crowdOf(64);
    t.deepEqual(await producer.settledAt(before), before);
  });
}
