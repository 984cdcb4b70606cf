// Peers that stop, stall, die and come back.
import {setTimeout} from 'node:timers/promises';
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {unusedPort} from '../support/helpers/exchange.js';
import {ENDLESS, Party, ROWS, settled, startTask, transfer} from '../support/helpers/party.js';
import {progressThreadsOf} from '../support/helpers/resources.js';

const TIMEOUT = 2000;
const NEVER = 1e9;
const SILENT = /silent for the peerTimeout of 2000 ms/;

for (const kind of ['shm', 'tcp', 'tls']) {
  const partiesFor = (t, ...timeouts) =>
    Promise.all(timeouts.map((peerTimeout) => Party.open(t, {...optionsFor(kind), peerTimeout})));

  test.serial(
    `${kind}: a peer that stops in mid-transfer is PEER_LOST, leaves nothing behind, and disturbs no other`,
    async (t) => {
      const [survivor, victim, healthy] = await partiesFor(t, TIMEOUT, NEVER, NEVER);
      await transfer(healthy, survivor, 'first');
      const before = await survivor.baseline();
      const other = await startTask(healthy, survivor, {taskId: 'other', tables: 20, held: true});
      const incoming = await startTask(victim, survivor, ENDLESS);
      const outgoing = await startTask(survivor, victim, ENDLESS);
      await victim.stop();

      const {error} = await incoming.reading;
      t.like(error, {code: 'PEER_LOST', peer: victim.address, taskId: 'task'});
      t.regex(error.message, SILENT);
      t.like(await outgoing.serving, {error: {code: 'PEER_LOST'}});
      await healthy.ask('release');
      t.deepEqual(await other.reading, {value: [20 * ROWS]});
      t.deepEqual(await survivor.settledAt(before), before);
      const asleep = kind === 'tls' ? [] : ['S'];
      t.deepEqual(await settled(() => progressThreadsOf(survivor.pid), asleep), asleep);

      victim.resume();
      t.like(await Promise.all([incoming.serving, outgoing.reading]), Array(2).fill({error: {code: 'PEER_LOST'}}));
      t.is(await transfer(victim, survivor, 'again'), 2 * ROWS);
      t.is(survivor.stderr + victim.stderr, '');
    },
  );

  test.serial(
    `${kind}: heartbeats suit the peer's timeout, and a pause of our own is not the peer's fault`,
    async (t) => {
      const [producer, consumer] = await partiesFor(t, NEVER, TIMEOUT);
      const {reading} = await startTask(producer, consumer, {held: true});
      // The producer is as silent as the consumer is deaf, as when their machine is suspended.
      await consumer.stop();
      await producer.stop();
      await setTimeout(1.5 * TIMEOUT);
      consumer.resume();
      producer.resume();
      // Under TLS, heartbeats need the event loop.
      await (kind === 'tls' ? setTimeout(2 * TIMEOUT) : producer.ask('block', 2 * TIMEOUT));
      await producer.ask('release');
      t.deepEqual(await reading, {value: [ROWS]});
    },
  );

  test.serial(`${kind}: closing under traffic, twice, keeps its deadline though the peer has stopped`, async (t) => {
    const [closer, peer] = await partiesFor(t, NEVER, NEVER);
    await transfer(closer, peer, 'first');
    await closer.ask('close');
    const before = await closer.baseline();
    await closer.open({...optionsFor(kind), peerTimeout: NEVER});
    const incoming = await startTask(peer, closer, ENDLESS);
    const outgoing = await startTask(closer, peer, ENDLESS);
    await peer.stop();
    // An ended output is what a close without a deadline waits for.
    const ended = closer.attempt('serve', {taskId: 'ended', server: {stallTimeout: NEVER}});
    await closer.ask('peers');
    await Promise.all([closer.ask('close'), closer.ask('close', {timeout: 20})]);
    await closer.ask('close');
    const outcomes = await Promise.all([incoming.reading, outgoing.serving, ended]);
    t.deepEqual(
      outcomes.map(({error}) => error.code),
      ['CLOSED', 'ABORTED', 'ABORTED'],
    );
    t.deepEqual(await closer.settledAt(before), before);
    peer.resume();
    t.regex((await outgoing.reading).error.code, /^(ABORTED|PEER_LOST)$/);
  });

  test.serial(`${kind}: a peer that is killed and restarts on its port is reached again, the same way`, async (t) => {
    const options = {...optionsFor(kind), port: await unusedPort()};
    const [first, [consumer]] = await Promise.all([Party.open(t, options), partiesFor(t, NEVER)]);
    const second = new Party(t);
    const {reading} = await startTask(first, consumer, ENDLESS);
    await first.kill();
    t.like(await reading, {error: {code: 'PEER_LOST'}});
    await second.open(options);
    t.is(await transfer(second, consumer, 'again'), 2 * ROWS);
    t.like(await consumer.ask('peers'), [{address: first.address, transport: kind}]);
  });
}

for (const kind of ['shm', 'tcp']) {
  test.serial(
    `${kind}: progress threads sleep when idle, and a send wakes them without a heartbeat's help`,
    async (t) => {
      const parties = await Promise.all([0, 1].map(() => Party.open(t, {...optionsFor(kind), peerTimeout: NEVER})));
      for (let round = 0; round < 20; round++) {
        t.is(await transfer(parties[round % 2], parties[1 - (round % 2)], `round ${round}`, 1), ROWS);
        t.deepEqual(await settled(() => parties.flatMap(({pid}) => progressThreadsOf(pid)), ['S', 'S']), ['S', 'S']);
      }
    },
  );
}
