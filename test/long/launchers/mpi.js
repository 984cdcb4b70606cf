// Under Open MPI's and MPICH's real launchers.
import {mkdtempSync, readdirSync} from 'node:fs';
import {join} from 'node:path';
import test from 'ava';
import {checkLocalMembers, checkMembers, hostOf, MEMBER} from '../../support/helpers/members.js';
import {checkFlights, shuffleFlights} from '../../support/helpers/flights.js';
import {hostsFor} from '../../support/helpers/hosts.js';

const OPEN_MPI = ['mpirun.openmpi', '--allow-run-as-root', '--oversubscribe', '--bind-to', 'none'];
const PLACES = 'node1:2,node2:1,node3:2';
const launchers = {
  'Open MPI': {
    local: OPEN_MPI,
    spread: (rsh) => [
      ...OPEN_MPI,
      '--mca',
      'plm_rsh_agent',
      rsh,
      '--mca',
      'oob_tcp_if_include',
      'wire',
      '--host',
      PLACES,
    ],
  },
  MPICH: {
    local: ['mpiexec.hydra'],
    spread: (rsh) => ['mpiexec.hydra', '-launcher', 'rsh', '-launcher-exec', rsh, '-hosts', PLACES],
  },
};

for (const [name, {local, spread}] of Object.entries(launchers)) {
  test.serial(`${name}: two jobs at once on one host stay apart, and on loopback`, async (t) => {
    const {run, folder} = await hostsFor(t, ['node1']);
    // Through a shell that stays, as with npx.
    const command = [...local, '-n', 3, 'sh', '-c', '"$@" && true', 'sh', ...MEMBER];
    // Two of Open MPI's launchers race to make one session folder.
    const job = () => run('node1', command, {OMPI_MCA_orte_tmpdir_base: mkdtempSync(join(folder, 'mpi-'))});
    for (const result of await Promise.all([job(), job()])) checkLocalMembers(t, result, 3);
    t.deepEqual(
      readdirSync(folder).filter((file) => file.startsWith('gpu-exchange')),
      [],
    );
  });

  test.serial(`${name}: five ranks on three hosts meet through the shared home`, async (t) => {
    const {run, rsh} = await hostsFor(t);
    const members = checkMembers(t, await run('node1', [...spread(rsh), '-n', 5, ...MEMBER]), 5);
    t.deepEqual(members.map(({transports}) => transports).sort(), [...Array(4).fill('shm,tcp'), 'tcp']);
    t.deepEqual(
      members.map(({address}) => hostOf(address)),
      ['node1', 'node1', '10.0.0.2', '10.0.0.3', '10.0.0.3'],
    );
  });
}

test.serial('Open MPI: gpu-exchange shuffle uses the ranks', async (t) => {
  const {run, folder} = await hostsFor(t, ['node1']);
  const out = join(folder, 'out');
  await checkFlights(t, await run('node1', [...OPEN_MPI, '-n', 3, ...shuffleFlights(out)]), out, {
    workers: 3,
    transport: 'shm',
  });
});
