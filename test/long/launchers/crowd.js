// What a peer costs, and many ranks on one host. The figures in docs/clusters.md are the ones that this prints.
import {readFileSync} from 'node:fs';
import test from 'ava';
import {optionsFor} from '../../support/helpers/certificates.js';
import {checkLocalMembers, MEMBER} from '../../support/helpers/members.js';
import {costOfPeer} from '../../support/helpers/peer-cost.js';
import {cli} from '../../support/helpers/processes.js';

const sharedMiB = () => /^Shmem:\s*(\d+)/m.exec(readFileSync('/proc/meminfo', 'utf8'))[1] / 1024;

for (const kind of ['shm', 'tcp', 'tls']) {
  test.serial(`${kind}: a peer stays within what the manual allows for it`, async (t) => {
    const {resident, descriptors} = await costOfPeer(t, optionsFor(kind), 24);
    t.true(resident < 5 && descriptors <= 8);
  });
}

for (const size of [32, 64]) {
  test.serial(`${size} ranks on one host all share memory, and take under 1 MiB for each end of a link`, async (t) => {
    const [before, started] = [sharedMiB(), performance.now()];
    let peak = before;
    const sampler = setInterval(() => (peak = Math.max(peak, sharedMiB())), 100);
    t.teardown(() => clearInterval(sampler));
    checkLocalMembers(
      t,
      await cli(['run', '-n', size, '--', ...MEMBER], {env: {GPU_EXCHANGE_JOIN_TIMEOUT: '600000'}}),
      size,
    );
    t.log(`${Math.round(peak - before)} MiB of shared memory, ${Math.round((performance.now() - started) / 1000)} s`);
    t.true(peak - before < size * (size - 1));
  });
}
