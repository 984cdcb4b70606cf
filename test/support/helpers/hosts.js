// Hosts made of namespaces, with a network of their own: nothing that runs on them can reach any other.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {execute, fromRoot} from './processes.js';

const isRoot = process.geteuid() === 0;
const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;

export const NODES = ['node1', 'node2', 'node3'];
export const ipOf = (index) => `10.0.0.${index + 1}`;

/** As Debian has it, a host's own name stands for a loopback address. */
const debianHosts = (names, self) => names.map((name, i) => `${i === self ? '127.0.1.1' : ipOf(i)} ${name}`);

/** `etcHosts(names, index)` gives the lines of a host's /etc/hosts. */
export async function hostsFor(t, names = NODES, etcHosts = debianHosts) {
  const folder = mkdtempSync(join(tmpdir(), 'gpu-exchange-hosts-'));
  names.forEach((name, i) =>
    writeFileSync(join(folder, `${name}.hosts`), ['127.0.0.1 localhost', ...etcHosts(names, i), ''].join('\n')),
  );
  const namespaces = [...(isRoot ? [] : ['--map-root-user']), '--net', '--pid', '--mount-proc', '--kill-child'];
  const world = spawn('unshare', [...namespaces, 'sh', fromRoot('test/support/programs/hosts.sh'), folder, ...names], {
    env: {...process.env, PATH},
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const ended = once(world, 'exit');
  t.teardown(async () => {
    world.stdin.end();
    await ended;
    rmSync(folder, {recursive: true, force: true});
  });
  await Promise.race([once(world.stdout, 'data'), ended.then(() => Promise.reject(new Error('no hosts were made')))]);

  const ns = `/proc/${world.pid}/ns`;
  const enter = [...(isRoot ? [] : ['--preserve-credentials', `--user=${ns}/user`]), `--mount=${ns}/mnt`];
  // Left to the library, which must find the wire by itself.
  const env = {PATH, UCX_NET_DEVICES: '', XDG_STATE_HOME: join(folder, 'state'), TMPDIR: folder};
  return {
    folder,
    rsh: join(folder, 'rsh'),
    /** Runs a command on a host to its end, from the repository's root. */
    run(name, command, variables = {}) {
      const pid = readFileSync(join(folder, `${name}.pid`), 'utf8').trim();
      const onHost = ['nsenter', '-t', pid, '--net', '--ipc', '--mount', '--uts', 'env', '-C', fromRoot('')];
      const args = [...enter, `--pid=${ns}/pid_for_children`, ...onHost, ...command.map(String)];
      return execute('nsenter', args, {env: {...env, ...variables}});
    },
  };
}
