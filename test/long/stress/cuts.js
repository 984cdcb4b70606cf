// Cuts the wire between two network namespaces at random moments. SEED chooses other moments.
import {setTimeout} from 'node:timers/promises';
import test from 'ava';
import {optionsFor} from '../../support/helpers/certificates.js';
import {randomFrom} from '../../support/helpers/fake-network.js';
import {hasNamespaces, twoHosts} from '../../support/helpers/namespaces.js';
import {ROWS, startTask, transfer} from '../../support/helpers/party.js';

const [RUNS, TABLES] = [30, 64];

for (const kind of ['tcp', 'tls']) {
  (hasNamespaces ? test : test.skip)(
    `${kind}: ${RUNS} cuts end in every row or PEER_LOST, and leak nothing`,
    async (t) => {
      const random = randomFrom(Number(process.env.SEED ?? 1));
      const {near, far, hosts, cut, mend} = await twoHosts(t);
      const parties = [near, far];
      const open = () =>
        Promise.all(parties.map((party, i) => party.open({...optionsFor(kind), host: hosts[i], peerTimeout: 2000})));
      const close = () => Promise.all(parties.map((party) => party.ask('close', {timeout: 0})));
      await open();
      await transfer(near, far, 'first');
      await close();
      const baselines = await Promise.all(parties.map((party) => party.baseline()));

      let lost = 0;
      for (let run = 0; run < RUNS; run++) {
        await open();
        const {serving, reading} = await startTask(near, far, {tables: TABLES});
        await setTimeout(random() ** 2 * 200);
        cut();
        const [served, read] = await Promise.all([serving, reading]);
        t.true(!served.error || served.error.code === 'PEER_LOST');
        t.deepEqual(read.error?.code ?? read.value, read.error ? 'PEER_LOST' : [TABLES * ROWS]);
        if (read.error) lost++;
        mend();
        await close();
        for (const [i, party] of parties.entries()) t.deepEqual(await party.settledAt(baselines[i]), baselines[i]);
      }
      t.log(`${lost} readers lost their peer`);
      t.true(lost > 0);
    },
  );
}
