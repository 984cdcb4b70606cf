// Under a real Slurm, whose daemons need root.
import {readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import test from 'ava';
import {checkLocalMembers, checkMembers, hostOf, MEMBER} from '../../support/helpers/members.js';
import {CLI, FLIGHTS, python} from '../../support/helpers/processes.js';
import {NODES} from '../../support/helpers/hosts.js';
import {slurmFor} from '../../support/helpers/slurm.js';

const member = MEMBER.map((word) => `'${word}'`).join(' ');

test.serial('on one node, the tasks of a step are a group, and two steps at once stay apart', async (t) => {
  const {run} = await slurmFor(t, ['node1']);
  const steps = [run(['srun', '-n', 3, ...MEMBER]), run(['srun', '--mpi=pmi2', '-n', 3, ...MEMBER])];
  for (const result of await Promise.all(steps)) checkLocalMembers(t, result, 3);
});

test.serial('a process that srun did not start as a task is a group of one', async (t) => {
  const {run, folder} = await slurmFor(t, ['node1']);
  checkLocalMembers(t, await run(['salloc', '-n', 3, ...MEMBER]), 1);

  const output = join(folder, 'output');
  const sbatch = `sbatch --wait -n 3 -o '${output}' --wrap "${member}"`;
  // The second inherits the variables of the step that submits it.
  for (const command of [
    ['sh', '-c', sbatch],
    ['srun', '-n', 2, 'sh', '-c', `[ $SLURM_PROCID = 1 ] || ${sbatch}`],
  ]) {
    checkLocalMembers(t, {...(await run(command)), stdout: readFileSync(output, 'utf8')}, 1);
  }

  const prompt = `echo "${member} > '${output}'; exit" | script --quiet --return --command 'srun -n 3 --pty sh' /dev/null`;
  checkLocalMembers(t, {...(await run(['sh', '-c', prompt])), stdout: readFileSync(output, 'utf8')}, 1);
});

test.serial('on three nodes, ranks meet at the first, whether srun or mpirun starts them', async (t) => {
  const {run} = await slurmFor(t, NODES);
  const step = () => run(['srun', '-N', 3, '--ntasks-per-node', 2, ...MEMBER]);
  const results = await Promise.all([step(), step()]);
  const mpirun = ['mpirun.openmpi', '--allow-run-as-root', '--bind-to', 'none', '--mca', 'oob_tcp_if_include', 'wire'];
  results.push(await run(['salloc', '-N', 3, '--ntasks-per-node', 2, ...mpirun, ...MEMBER]));
  for (const result of results) {
    t.deepEqual(
      checkMembers(t, result, 6).map(({address}) => hostOf(address)),
      ['node1', 'node1', '10.0.0.2', '10.0.0.2', '10.0.0.3', '10.0.0.3'],
    );
  }
});

test.serial('examples/shuffle.sbatch shuffles the flights on two nodes', async (t) => {
  const {run, folder} = await slurmFor(t, NODES);
  const [out, log] = [join(folder, 'out'), join(folder, 'log')];
  const flags = ['--by', 'origin', '--partitions', 8, '--out', out];
  const {status} = await run(['sbatch', '--wait', '-o', log, 'examples/shuffle.sbatch', FLIGHTS, ...flags], {
    GPU_EXCHANGE: CLI,
  });
  t.is(status, 0, readFileSync(log, 'utf8'));
  t.regex(readFileSync(log, 'utf8'), /3,000,000 rows .*\n.* 4 workers/);
  t.is(readdirSync(out).length, 8);
  t.is(
    (await python('judge.check_flights', FLIGHTS, out)).reduce((a, b) => a + b),
    3_000_000,
  );
});
