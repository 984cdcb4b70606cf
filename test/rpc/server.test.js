// The life of an RpcServer in another process: its queue, its closing, its death, and its clients' comings and goings.
import {spawn} from 'node:child_process';
import {getEventListeners, once} from 'node:events';
import {readFileSync} from 'node:fs';
import {createInterface} from 'node:readline';
import test from 'ava';
import {Communicator, RpcClient} from 'gpu-exchange';
import {clientOf, counted, NO_BYTES, script, serviceFor, startService, untilError} from '../support/helpers/calls.js';
import {optionsFor} from '../support/helpers/certificates.js';
import {hasSettled, nodeFor, reasonOf, unusedPort} from '../support/helpers/exchange.js';
import {settled} from '../support/helpers/party.js';
import {execute, fromRoot, start} from '../support/helpers/processes.js';
import {isStopped} from '../support/helpers/resources.js';
import {collect, KiB, MiB, numbered, readIds, sequence} from '../support/helpers/tables.js';

const gated = (client, id, options) => client.doAction(script({id, wait: 'gate'}), NO_BYTES, options);
const started = async (service) => (await service.ask('happened')).filter((event) => event.endsWith(' started'));

test.serial('`concurrency` handlers run, `queueLimit` calls wait, and the rest are refused', async (t) => {
  const {client, service} = await serviceFor(t, {server: {concurrency: 2, queueLimit: 2}});
  const [running, queued] = [new AbortController(), new AbortController()];
  const abandoned = reasonOf(gated(client, 'a', {signal: running.signal}));
  const streaming = collect(client.doGet(script({id: 'b', tables: 1, wait: 'gate'})));
  const withdrawn = reasonOf(gated(client, 'c', {signal: queued.signal}));
  const input = counted(2, 64);
  const putting = client.doPut(script({id: 'd'}), input);
  const busy = {code: 'LIMIT_EXCEEDED', message: /2 calls running and 2 queued/};
  await t.throwsAsync(gated(client, 'e'), busy);
  await t.throwsAsync(collect(client.doGet('kinds')), busy);
  t.deepEqual([await started(service), input.pulled], [['a started', 'b started'], 0]);

  // A queued call that is given up frees its place. A running one does only when its handler ends.
  queued.abort();
  running.abort();
  await Promise.all([abandoned, withdrawn]);
  const last = client.doAction(script({id: 'f'}), NO_BYTES);
  await t.throwsAsync(gated(client, 'g'), busy);
  await service.ask('open', 'a');
  await Promise.all([putting, last]);
  await service.ask('open', 'b');
  t.is((await streaming).length, 1);
  t.deepEqual(await started(service), ['a started', 'b started', 'd started', 'f started']);

  // Calls that follow each other never find the place of the last one still taken.
  await service.ask('close');
  await service.ask('serve', {concurrency: 1, queueLimit: 0});
  for (let i = 0; i < 30; i++) {
    await collect(client.doGet(script({tables: 3, bytes: 64 * KiB})));
    await client.doPut('{}', numbered(1));
    await client.doAction('echo', NO_BYTES);
  }
});

test.serial('a call waits for a server to be made; a missing handler is UNSUPPORTED', async (t) => {
  const {client, service} = await serviceFor(t, {server: false});
  const early = client.doPut('{}', numbered(1));
  await t.throwsAsync(client.doPut(script({id: 'gone'}), [], {timeout: 100}), {code: 'TIMED_OUT'});
  await settled(async () => (await service.ask('peers')).some(({bytesReceived}) => bytesReceived > 0), true);
  t.false(await hasSettled(early));
  await service.ask('serve', {only: 'doPut'});
  t.true((await early).length > 0);

  const input = counted(1, 64);
  const calls = {
    getInfo: client.getInfo(''),
    doGet: collect(client.doGet('')),
    doExchange: collect(client.doExchange('', input)),
    doAction: client.doAction('', NO_BYTES),
  };
  const errors = await Promise.all(Object.values(calls).map(reasonOf));
  for (const [i, verb] of Object.keys(calls).entries()) {
    t.like(errors[i], {code: 'UNSUPPORTED', remote: true});
    t.true(errors[i].message.endsWith(`the server has no ${verb} handler`));
  }
  t.is(input.pulled, 0);
});

for (const kind of ['shm', 'tls']) {
  test.serial(`close() refuses new calls, lets others finish, and then aborts them (${kind})`, async (t) => {
    const {client, service} = await serviceFor(t, {kind, server: {concurrency: 3}});
    const finishing = gated(client, 'finishing');
    const [deaf, endless] = [
      reasonOf(gated(client, 'deaf')),
      client.doGet(script({id: 'endless', tables: 1e9}), {bufferBytes: KiB}),
    ];
    const queued = readIds(client.doGet('kinds'));
    await endless.schema();

    const closing = service.ask('close');
    await service.ask('happened');
    t.like(await reasonOf(client.doAction('echo', NO_BYTES)), {code: 'CLOSED', remote: true});
    await service.ask('open', 'finishing');
    t.deepEqual([await finishing, await queued], [NO_BYTES, sequence(14)]);
    t.false(await hasSettled(closing));

    await Promise.all([closing, service.ask('close', {timeout: 10})]);
    t.like([await deaf, (await untilError(endless)).error], Array(2).fill({code: 'ABORTED', remote: true}));
    for (const id of ['deaf', 'endless']) t.is(await service.ask('await', `${id} aborted`), 'ABORTED');
    t.true(await service.ask('await', 'endless ended'));

    // Nothing is left that would keep the process alive.
    service.child.disconnect();
    t.is(await service.exited, 0);
  });

  test.serial(`a dead server fails its pending calls, and the next call dials again (${kind})`, async (t) => {
    const {client, service} = await serviceFor(t, {kind, port: await unusedPort()});
    const input = counted(Infinity, MiB);
    const pending = [
      gated(client, 'action'),
      client.getInfo(script({wait: 'gate'})),
      collect(client.doGet(script({id: 'get', tables: 2, wait: 'gate'}))),
      client.doPut(script({id: 'put'}), input),
    ].map(reasonOf);
    await service.ask('await', 'put received');
    await service.kill();
    t.like(await Promise.all(pending), Array(4).fill({code: 'PEER_LOST', peer: service.address}));
    await input.ended;
    await t.throwsAsync(client.doAction('echo', NO_BYTES), {code: 'UNREACHABLE'});

    const successor = await startService({kind, port: Number(new URL(service.address).port)});
    t.teardown(successor.kill);
    t.deepEqual(await readIds(client.doGet('kinds')), sequence(14));
  });

  test.serial(`a client that dies fires its handlers' signals; one that finishes exits (${kind})`, async (t) => {
    const {service} = await serviceFor(t, {kind});
    const options = {address: service.address, node: optionsFor(kind)};
    const doomed = start(t, 'rpc-client', {...options, id: 'doomed', wait: 'abort'});
    const finished = start(t, 'rpc-client', {...options, id: 'finished'});
    await Promise.all(['put received', 'action started'].map((name) => service.ask('await', `doomed ${name}`)));
    doomed.child.kill('SIGKILL');
    for (const name of ['get aborted', 'put aborted', 'put threw', 'action aborted'])
      t.is(await service.ask('await', `doomed ${name}`), 'PEER_LOST');
    t.true(await service.ask('await', 'doomed get ended'));
    t.is(await finished.exited, 0);
    t.false((await service.ask('happened')).some((event) => /^finished .* aborted/.test(event)));
  });
}

test.serial("closing a communicator fails its own calls, and waits for its server's", async (t) => {
  const {client, node, service} = await serviceFor(t);
  const pending = [gated(client, 'own'), collect(client.doGet(script({wait: 'abort'})))].map(reasonOf);
  await service.ask('await', 'own started');
  await node.close();
  t.like(await Promise.all(pending), Array(2).fill({code: 'CLOSED', remote: false}));
  await t.throwsAsync(client.getInfo('{}'), {code: 'CLOSED'});

  const other = await clientOf(t, service);
  const putting = other.client.doPut(script({id: 'put', hold: true}), counted(70, MiB));
  await service.ask('await', 'put started');
  const closing = service.ask('closeNode');
  await service.ask('open', 'put');
  t.regex(Buffer.from(await putting).toString(), /"intact":true/);
  await closing;
});

test.serial('the timeout covers dialling', async (t) => {
  const {client, service} = await serviceFor(t);
  service.child.kill('SIGSTOP');
  await settled(() => isStopped(service.child.pid), true);
  await t.throwsAsync(client.doAction('echo', NO_BYTES, {timeout: 50}), {code: 'TIMED_OUT'});
  service.child.kill('SIGCONT');
  t.deepEqual(await client.doAction('echo', NO_BYTES), NO_BYTES);
});

test.serial('thousands of calls and many clients leave nothing behind', async (t) => {
  const {client, service} = await serviceFor(t);
  const {signal} = new AbortController();
  const mix = (caller) =>
    Promise.all([
      caller.doAction('echo', NO_BYTES, {signal, timeout: 3_600_000}),
      reasonOf(caller.getInfo(script({fail: 'typed'}))),
      collect(caller.doGet(script({tables: 2}), {signal})),
      caller.doPut(script({take: 1}), counted(3, 64)),
      (async () => {
        for await (const table of caller.doExchange('{}', counted(3, 64))) return table.dispose();
      })(),
    ]);
  const mixMany = async (rounds) => {
    for (let i = 0; i < rounds; i++) await Promise.all(sequence(20).map(() => mix(client)));
  };
  async function visit() {
    const node = await Communicator.create({transport: 'shm'});
    await mix(new RpcClient(node, service.address));
    await node.close();
  }
  const holdings = () => service.ask('holdings');
  await mixMany(10);
  // The one timer is that with which an open server keeps its process alive.
  const before = {...(await holdings()), pooledBytes: 0, timers: 1};

  async function heapAfterRound() {
    await mixMany(30);
    for (let i = 0; i < 8; i++) await visit();
    await Promise.all(sequence(16).map(visit));
    t.deepEqual(await settled(holdings, before), before);
    return service.ask('heap');
  }
  // The first round adds more than a megabyte of compiled code.
  const heap = await heapAfterRound();
  const growth = (await heapAfterRound()) - heap;
  // A call that stayed would hold several kilobytes.
  t.true(growth < 3000 * 500, `${growth}`);
  t.is(getEventListeners(signal, 'abort').length, 0);
});

test.serial('the example client asks the example services, and gives up on one that is silent', async (t) => {
  const services = [0, 1].map((part) =>
    spawn(process.execPath, [fromRoot('examples/flights-service.js'), part, 2], {stdio: ['ignore', 'pipe', 'inherit']}),
  );
  t.teardown(() => services.forEach((child) => child.kill('SIGKILL')));
  const addresses = await Promise.all(
    services.map(async ({stdout}) => (await once(createInterface(stdout), 'line'))[0]),
  );
  const silent = (await nodeFor(t)).address;
  const ask = (...args) => execute(process.execPath, [fromRoot('examples/flights-client.js'), 'SFO', ...args]);
  const [answered, ignored] = await Promise.all([ask(3_600_000, ...addresses), ask(100, silent)]);
  t.deepEqual(ignored, {status: 0, stdout: `${silent}: TIMED_OUT\n`, stderr: ''});

  const flights = JSON.parse(readFileSync(fromRoot('node_modules/vega-datasets/data/flights-20k.json'), 'utf8'));
  const lines = addresses.map((address, part) => {
    const own = flights.filter(({origin}, row) => origin === 'SFO' && row % 2 === part);
    const delay = own.reduce((sum, flight) => sum + flight.delay, 0) / own.length;
    return `${address}: ${own.length} flights, ${delay.toFixed(1)} minutes late on average`;
  });
  t.deepEqual(answered, {status: 0, stdout: [...lines, ''].join('\n'), stderr: ''});

  const ends = services.map((child) => (child.kill('SIGTERM'), once(child, 'exit')));
  t.deepEqual(await Promise.all(ends), Array(2).fill([0, null]));
});
