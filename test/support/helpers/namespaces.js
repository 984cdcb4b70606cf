// Parties in namespaces of the test's own, which leave the machine's network and limits alone.
import {execFileSync, spawn, spawnSync} from 'node:child_process';
import {once} from 'node:events';
import {Party} from './party.js';

const env = {...process.env, LD_PRELOAD: '', PATH: `${process.env.PATH}:/usr/sbin:/sbin`};
/** UCX looks for interfaces there. */
const OWN_SYSFS = 'mount -t sysfs sysfs /sys';
const TRIAL = `${OWN_SYSFS} && ip link add name near type veth peer name far && ip link add name switch type bridge`;

/** Many containers forbid them. */
export const hasNamespaces = spawnSync('unshare', ['-rnim', 'sh', '-c', TRIAL], {env}).status === 0;

const enter = ({pid}, ...kinds) => ['nsenter', '-t', String(pid), '--preserve-credentials', '-U', ...kinds];

function runIn(party, kind, script) {
  const [command, ...args] = [...enter(party, kind), 'sh', '-ec', script];
  execFileSync(command, args, {env});
}

/** Only a party that answers is sure to have entered its namespaces. */
async function launch(t, launcher) {
  const party = new Party(t, {launcher, env: {UCX_NET_DEVICES: ''}});
  await party.ask('warnings');
  return party;
}

/** Two parties as if on two hosts, at `hosts`, and a way to make the switch between them drop everything. */
export async function twoHosts(t, hosts = ['10.0.0.1', '10.0.0.2']) {
  const middle = spawn('unshare', ['-rn', 'cat'], {env});
  t.teardown(() => middle.kill());
  middle.stdin.write('\n');
  await once(middle.stdout, 'data');
  runIn(middle, '-n', 'ip link add name switch up type bridge');

  const plugIn = async (host, i) => {
    const party = await launch(t, [...enter(middle), 'unshare', '-nm', 'sh', '-c', `${OWN_SYSFS} && exec "$@"`, 'sh']);
    const address = host.includes(':') ? `${host}/64 nodad` : `${host}/24`;
    runIn(middle, '-n', `ip link add name port${i} up master switch type veth peer name wire netns ${party.pid}`);
    runIn(party, '-n', `ip link set dev lo up; ip address add ${address} dev wire; ip link set dev wire up`);
    return party;
  };
  const [near, far] = await Promise.all(hosts.map(plugIn));
  return {
    near,
    far,
    hosts,
    cut: () => runIn(middle, '-n', 'ip link set dev port0 nomaster'),
    mend: () => runIn(middle, '-n', 'ip link set dev port0 master switch'),
  };
}

/** Two parties that may share memory, and a way to limit the segments that they have between them. */
export async function sharingSegments(t) {
  const first = await launch(t, ['unshare', '-ri']);
  const second = await launch(t, enter(first, '-i'));
  return {first, second, limit: (count) => runIn(first, '-i', `echo ${count} > /proc/sys/kernel/shmmni`)};
}
