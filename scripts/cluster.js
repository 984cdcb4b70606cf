// Runs the tests that need real launchers, several hosts or another UCX, and first installs what those need.
// Arguments name the steps to take; the default is all.
import {join} from 'node:path';
import {fromCondaForge} from './lib/conda.js';
import {GUEST_PACKAGES, runInGuest} from './lib/rdma-guest.js';
import {chosenSteps, fail, isInstalled, run, succeeds} from './lib/run.js';

const isRoot = process.geteuid() === 0;
process.env.PATH += ':/usr/sbin:/sbin';

/** `packages` maps each program that is needed to the Debian package that has it. */
function fromDebian(packages) {
  const missing = Object.entries(packages).flatMap(([program, name]) => (isInstalled(program) ? [] : [name]));
  if (missing.length === 0) return;
  if (!isRoot || !isInstalled('apt-get'))
    fail(`install these Debian packages, or their equivalents: ${missing.join(' ')}`);
  console.error(`Installing ${missing.join(', ')}`);
  const options = {quiet: true, env: {DEBIAN_FRONTEND: 'noninteractive'}};
  run('apt-get', ['update'], options);
  run('apt-get', ['install', '--yes', '--no-install-recommends', ...missing], options);
}

const test = (files, env) => run(process.execPath, ['scripts/test.js', ...files], {env});

function onHosts(name, packages, env) {
  fromDebian({unshare: 'util-linux'});
  if (
    !succeeds('unshare', [...(isRoot ? [] : ['--map-root-user']), '--net', '--pid', '--fork', '--mount-proc', 'true'])
  )
    return console.log(`Skipped ${name}: its hosts are namespaces, which are forbidden here.`);
  fromDebian({ip: 'iproute2', ...packages});
  test([`test/long/launchers/${name}.js`], env);
}

const OPEN_MPI = {'mpirun.openmpi': 'openmpi-bin'};
const steps = {
  mpi: () => onHosts('mpi', {...OPEN_MPI, 'mpiexec.hydra': 'mpich'}),
  hosts: () => onHosts('hosts'),
  slurm() {
    if (!isRoot) fail("Slurm's daemons need root; name only the other steps");
    onHosts('slurm', {
      ...OPEN_MPI,
      slurmctld: 'slurmctld',
      slurmd: 'slurmd',
      srun: 'slurm-client',
      munged: 'munge',
      script: 'bsdutils',
    });
  },
  torchrun: () => onHosts('torchrun', {}, {TORCHRUN: join(fromCondaForge('pytorch-cpu=2'), 'bin/torchrun')}),
  ucx() {
    const files = [
      'exchange/delivery',
      'cluster/group',
      'exchange/across-processes',
      'exchange/failures',
      'native/ucx-hazards',
      'native/host-process',
      'transport/exhaustion',
    ].map((name) => `test/${name}.test.js`);
    test(['test/long/launchers/ucx.js', ...files], {
      GPU_EXCHANGE_UCX: fromCondaForge('ucx=1.22'),
      OLD_UCX: fromCondaForge('ucx=1.17'),
    });
  },
  crowd: () => test(['--timeout=15m', 'test/long/launchers/crowd.js']),
  rdma() {
    fromDebian(GUEST_PACKAGES);
    const ava = [process.execPath, 'node_modules/.bin/ava', '--timeout=40m', 'test/long/launchers/rdma.js'];
    return runInGuest(ava, {
      UCX_HOME: fromCondaForge('ucx=1.22'),
      GPU_EXCHANGE_SECRET: 'guest',
      CI: 'true',
      KILLS: process.env.KILLS ?? '50',
    });
  },
};

for (const name of chosenSteps(Object.keys(steps))) await steps[name]();
