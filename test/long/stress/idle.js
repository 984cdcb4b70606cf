import {setTimeout} from 'node:timers/promises';
import test from 'ava';
import {optionsFor} from '../../support/helpers/certificates.js';
import {ENDLESS, Party, startTask} from '../../support/helpers/party.js';
import {start} from '../../support/helpers/processes.js';

/** V8 tidies its heap a few times after a busy spell. */
const COOLING = 15_000;
const WINDOW = 20_000;

async function assertIdle(t, party) {
  await setTimeout(COOLING);
  const before = await party.ask('cpuTime');
  await setTimeout(WINDOW);
  const percent = (100 * ((await party.ask('cpuTime')) - before)) / WINDOW;
  t.log(`${percent.toFixed(2)}% of a core`);
  t.true(percent < 1);
}

for (const kind of ['shm', 'tcp', 'tls']) {
  const options = optionsFor(kind);

  test(`${kind}: a process with 64 idle peers uses under 1% of a core`, async (t) => {
    const party = await Party.open(t, options);
    const crowd = start(t, 'crowd', {address: party.address, count: 64, node: options});
    await Promise.all([party.ask('serve', {partitions: 64}), crowd.next()]);
    await assertIdle(t, party);
  });

  for (const [fate, peerTimeout] of [
    ['stop', 1e9],
    ['kill', 30_000],
  ]) {
    test(`${kind}: so does one whose peer got SIG${fate.toUpperCase()} in mid-transfer`, async (t) => {
      const [party, peer] = await Promise.all([Party.open(t, {...options, peerTimeout}), Party.open(t, options)]);
      await Promise.all([startTask(party, peer, ENDLESS), startTask(peer, party, ENDLESS)]);
      await peer[fate]();
      await assertIdle(t, party);
    });
  }
}
