// A process that has reached a limit of the system's refuses a link, and makes the next one once there is room.
import {execFileSync} from 'node:child_process';
import {readFileSync} from 'node:fs';
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {hasNamespaces} from '../support/helpers/namespaces.js';
import {Party, transfer} from '../support/helpers/party.js';
import {CLI, execute} from '../support/helpers/processes.js';
import {MiB, sequence} from '../support/helpers/tables.js';

// A sanitizer needs descriptors, threads and terabytes of address space for itself.
const testAtLimits = process.env.LD_PRELOAD ? test.serial.skip : test.serial;
const statusOf = ({pid}, field) =>
  Number(RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/status`))[1]);
const limit = ({pid}, setting) => execFileSync('prlimit', ['--pid', String(pid), `--${setting}:`]);

/**
 * Dials once for each amount, with `squeeze` leaving one side only that much, and again after `release`. Every
 * communicator is new, so that its threads are too. Resolves to the codes of the first dials, without repeats.
 */
async function sweep(t, {kind, side, amounts, named, launcher, prepare, squeeze, release}) {
  const parties = {server: new Party(t, {launcher}), client: new Party(t, {launcher})};
  const {server, client} = parties;
  const outcomes = [];
  await prepare?.([server, client]);
  for (const amount of amounts) {
    await Promise.all([server.open(optionsFor(kind)), client.open(optionsFor(kind))]);
    const serving = server.ask('serve', {rows: 10});
    await squeeze(parties[side], amount);
    // A server with no descriptor at all cannot answer, so its dialler tries until the timeout.
    const openTimeout = side === 'server' && amount === 0 && named.test('ulimit -n') ? 300 : undefined;
    const {error, ...result} = await client.attempt('read', {addresses: [server.address], openTimeout});
    t.deepEqual(result, error ? {} : {value: [10]}, `with ${amount}: ${parties[side].stderr}`);
    await release(parties[side]);
    if (error && !openTimeout) t.regex(error.message, named, `with ${amount}`);
    if (error && !openTimeout) t.is(error.message.includes('at the peer'), side === 'server', error.message);
    if (error) t.deepEqual(await client.ask('read', {addresses: [server.address]}), [10]);
    await serving;
    t.like(await client.ask('peers'), [{transport: kind}], `with ${amount}`);
    if (!openTimeout) outcomes.push(error?.code ?? 'linked');
    await Promise.all([server.ask('close'), client.ask('close')]);
  }
  t.is(server.stderr + client.stderr, '');
  return [...new Set(outcomes)];
}

for (const side of ['server', 'client']) {
  for (const kind of ['shm', 'tcp', 'tls']) {
    testAtLimits(`${kind}: a ${side} with any number of free descriptors links, or names the limit`, async (t) => {
      const outcomes = await sweep(t, {
        kind,
        side,
        amounts: sequence(kind === 'tls' ? 3 : 36),
        named: /ulimit -n/,
        launcher: ['prlimit', '--nofile=256'],
        squeeze: (party, free) => party.ask('leaveDescriptors', free),
        release: (party) => party.ask('releaseDescriptors'),
      });
      t.deepEqual(outcomes, kind === 'tls' && side === 'server' ? ['linked'] : ['LIMIT_EXCEEDED', 'linked']);
    });
  }

  for (const kind of ['shm', 'tcp']) {
    // Root is exempt from the limit, and only root can become a user who has no other threads.
    (process.geteuid() === 0 ? testAtLimits : test.serial.skip)(
      `${kind}: a ${side} with any number of threads to spare links, or names the limit`,
      async (t) => {
        const user = 2 ** 30 + process.pid;
        const asUser = ['--reuid', user, '--regid', user, '--clear-groups'].map(String);
        const allow = ({pid}, count) =>
          execFileSync('setpriv', [...asUser, 'prlimit', `--pid=${pid}`, `--nproc=${count}:`]);
        let both;
        const outcomes = await sweep(t, {
          kind,
          side,
          amounts: sequence(5),
          named: /ulimit -u/,
          async prepare(parties) {
            // All that they need is loaded while they can still read it.
            await Promise.all(parties.map((party) => party.open(optionsFor(kind))));
            await transfer(...parties, 'first');
            for (const party of (both = parties)) await party.ask('close').then(() => party.ask('become', user));
          },
          squeeze: (party, spare) => allow(party, statusOf(both[0], 'Threads') + statusOf(both[1], 'Threads') + spare),
          release: (party) => allow(party, 1000),
        });
        t.deepEqual(outcomes, ['LIMIT_EXCEEDED', 'linked']);
      },
    );

    testAtLimits(`${kind}: a ${side} with little address space links, or names the limit`, async (t) => {
      const outcomes = await sweep(t, {
        kind,
        side,
        // V8 itself does not survive on much less.
        amounts: [8, 16, ...sequence(15, 1).map((step) => 32 * step)],
        named: /ulimit -v/,
        squeeze: (party, spare) => limit(party, `as=${statusOf(party, 'VmSize') * 1024 + spare * MiB}`),
        release: (party) => limit(party, 'as=unlimited'),
      });
      t.deepEqual(outcomes, ['LIMIT_EXCEEDED', 'linked']);
    });
  }
}

// What lies in the folder stays visible, as the checkout may.
const REMOUNT = 'mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && exec "$@"';
const READ_ONLY_TMP = ['unshare', '-rm', 'sh', '-c', REMOUNT, 'sh'];

(hasNamespaces ? test.serial : test.serial.skip)('links need no /tmp that can be written', async (t) => {
  const parties = [new Party(t, {launcher: READ_ONLY_TMP}), new Party(t, {launcher: READ_ONLY_TMP})];
  for (const kind of ['shm', 'tcp']) {
    await Promise.all(parties.map((party) => party.open(optionsFor(kind))));
    await transfer(...parties, 'task');
    t.like(await parties[1].ask('peers'), [{transport: kind}]);
  }
  const [unshare, ...args] = [...READ_ONLY_TMP, process.execPath, CLI, 'doctor'];
  const {status, stdout} = await execute(unshare, args, {env: {TMPDIR: '/tmp', LD_PRELOAD: ''}});
  t.is(status, 0, stdout);
  t.regex(stdout, /^Spilling +\/tmp cannot be written to[^]*^Network +two processes exchanged/m);
});

test.serial('a fault of one host that cannot pass is reported at once, to either side', async (t) => {
  const broken = await Party.open(t, optionsFor('tcp'), {env: {UCX_TCP_PORT_RANGE: 'nonsense'}});
  const sound = await Party.open(t, optionsFor('tcp'));
  for (const [reader, {address}, where] of [
    [broken, sound, /set up: UCX/],
    [sound, broken, /set up: at the peer, UCX/],
  ]) {
    const {error} = await reader.attempt('read', {addresses: [address], openTimeout: 1e9});
    t.is(error.code, 'UNSUPPORTED');
    t.regex(error.message, where);
  }
});
