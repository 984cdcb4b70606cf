import {randomBytes} from 'node:crypto';
import {mkdirSync, readdirSync, readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {settled} from './party.js';
import {hostsFor, ipOf} from './hosts.js';

/** Starts Slurm on hosts of the test's own. `run` runs a command on the first. */
export async function slurmFor(t, names) {
  const hosts = await hostsFor(t, names);
  const file = (name) => join(hosts.folder, name);
  const env = {SLURM_CONF: file('slurm.conf')};
  writeFileSync(file('munge.key'), randomBytes(128), {mode: 0o600});
  for (const name of ['controller', ...names.map((name) => `spool-${name}`)]) mkdirSync(file(name));
  // No plugin here uses cgroups, but slurmd would look for the machine's to learn their version.
  writeFileSync(file('cgroup.conf'), 'CgroupPlugin=cgroup/v1\n');
  writeFileSync(
    env.SLURM_CONF,
    [
      'ClusterName=test',
      `SlurmctldHost=${names[0]}(${ipOf(0)})`,
      'SlurmUser=root',
      `AuthInfo=socket=${file('munge.socket')}`,
      `StateSaveLocation=${file('controller')}`,
      `SlurmctldPidFile=${file('slurmctld.pid')}`,
      `SlurmctldLogFile=${file('slurmctld.log')}`,
      `SlurmdSpoolDir=${file('spool-%n')}`,
      `SlurmdPidFile=${file('slurmd-%n.pid')}`,
      `SlurmdLogFile=${file('slurmd-%n.log')}`,
      'ProctrackType=proctrack/linuxproc',
      'TaskPlugin=task/none',
      'SelectType=select/cons_tres',
      'SelectTypeParameters=CR_CPU',
      'MpiDefault=none',
      // Whatever the machine really has.
      'SlurmdParameters=config_overrides',
      ...names.map((name, i) => `NodeName=${name} NodeAddr=${ipOf(i)} CPUs=8`),
      'PartitionName=all Nodes=ALL Default=YES State=UP',
      '',
    ].join('\n'),
  );
  const start = async (name, command) => {
    const {status, stderr} = await hosts.run(name, command, env);
    if (status === 0) return;
    const logs = readdirSync(hosts.folder).filter((log) => log.startsWith(command[0]) && log.endsWith('.log'));
    throw new Error(
      `${command[0]} did not start: ${stderr}${logs.map((log) => readFileSync(file(log), 'utf8')).join('')}`,
    );
  };
  const munge = ['key', 'pid', 'log', 'seed'].map((kind) => `--${kind}-file=${file(`munge.${kind}`)}`);
  await start(names[0], ['munged', '--force', `--socket=${file('munge.socket')}`, ...munge]);
  await start(names[0], ['slurmctld']);
  for (const name of names) await start(name, ['slurmd', '-N', name]);

  const run = (command, variables) => hosts.run(names[0], command, {...env, ...variables});
  const states = async () => (await run(['sinfo', '--noheader', '--format=%D %t'])).stdout.trim();
  t.is(await settled(states, `${names.length} idle`), `${names.length} idle`);
  return {run, folder: hosts.folder};
}
