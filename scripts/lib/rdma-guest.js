// A virtual machine with a software RDMA card, rxe0. It has no network beyond itself, and sees this machine's files
// read-only. QEMU emulates the processor too, so it needs no /dev/kvm.
import {execFileSync, spawn} from 'node:child_process';
import {copyFileSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync} from 'node:fs';
import {basename, join} from 'node:path';
import {createInterface} from 'node:readline';
import {fail, root, run, succeeds} from './run.js';
import {cache} from './wheels.js';

/** Each program that is needed, and the Debian package that has it. */
export const GUEST_PACKAGES = {
  'qemu-system-x86_64': 'qemu-system-x86',
  busybox: 'busybox-static',
  rdma: 'iproute2',
  modprobe: 'kmod',
  cpio: 'cpio',
  xz: 'xz-utils',
};

const MODULES = ['virtio_pci', '9pnet_virtio', '9p', 'crc32_generic', 'rdma_rxe', 'dummy'];
const home = join(cache, 'rdma-guest');
const output = (program, ...args) => execFileSync(program, args, {maxBuffer: Infinity});
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** Unpacks Debian's kernel, without installing it. Returns its version. */
function unpackKernel() {
  const folder = join(home, 'kernel');
  const marker = join(folder, '.complete');
  if (!existsSync(marker)) {
    rmSync(folder, {recursive: true, force: true});
    mkdirSync(folder, {recursive: true});
    run('apt-get', ['update'], {quiet: true});
    const latest = ['linux-image-6.12-amd64', 'linux-image-amd64'].find((name) =>
      succeeds('apt-cache', ['show', name]),
    );
    const [, name] = /Depends: (linux-image-\S+)/.exec(output('apt-cache', 'depends', latest));
    console.error(`Unpacking ${name} into ${folder}`);
    const unpack = 'apt-get download "$0" && dpkg -x *.deb . && rm *.deb && { [ -d lib ] || ln -s usr/lib; }';
    run('sh', ['-c', `cd "$1" && ${unpack} && depmod -b . $(ls lib/modules)`, name, folder], {quiet: true});
    writeFileSync(marker, '');
  }
  return {folder, version: readdirSync(join(folder, 'lib/modules'))[0]};
}

/** Packs the first file system, whose init mounts this machine's and runs `job` there. Returns its path. */
function packInitrd({folder, version}, job) {
  const tree = join(home, 'initrd');
  rmSync(tree, {recursive: true, force: true});
  mkdirSync(join(tree, 'host'), {recursive: true});
  copyFileSync(output('which', 'busybox').toString().trim(), join(tree, 'busybox'));
  const needed = output('modprobe', '-d', folder, '-S', version, '--show-depends', '--all', ...MODULES).toString();
  const modules = [...new Set(needed.match(/(?<=^insmod )\S+/gm))].map((path) => {
    writeFileSync(join(tree, basename(path, '.xz')), output('xz', '--decompress', '--stdout', '--force', path));
    return basename(path, '.xz');
  });
  const mounts = {proc: 'proc', sys: 'sysfs', dev: 'devtmpfs', 'dev/shm': 'tmpfs', tmp: 'tmpfs'};
  const commands = [
    ...modules.map((name) => `insmod /${name}`),
    'mount -t 9p -o trans=virtio,ro,cache=loose,msize=1048576 host /host',
    ...Object.entries(mounts).flatMap(([path, type]) => [
      `mkdir -p /host/${path}`,
      `mount -t ${type} none /host/${path}`,
    ]),
    `chroot /host /bin/sh -c ${quoted(job)}`,
    'poweroff -f',
  ];
  const init = ['#!/busybox sh', ...commands.map((command) => `/busybox ${command}`)];
  writeFileSync(join(tree, 'init'), init.join('\n'), {mode: 0o755});
  run('sh', ['-c', 'cd "$0" && find . | cpio -o -H newc > ../initrd.cpio', tree], {quiet: true});
  return join(home, 'initrd.cpio');
}

/** Runs `command` in the checkout. The card's interface is at 10.9.0.1, and one without a card at 10.8.0.1. */
export async function runInGuest(command, env) {
  if (root.startsWith('/tmp/')) fail('the guest has a /tmp of its own, so the checkout must lie elsewhere');
  const variables = Object.entries({PATH: process.env.PATH, HOME: '/tmp', NO_COLOR: '1', ...env});
  const job = [
    `export ${variables.map(([name, value]) => `${name}=${quoted(value)}`).join(' ')}`,
    'ip link set lo up',
    ...Object.entries({roce0: '10.9.0.1', plain0: '10.8.0.1'}).map(
      ([name, ip]) => `ip link add ${name} up type dummy && ip address add ${ip}/24 dev ${name}`,
    ),
    'rdma link add rxe0 type rxe netdev roce0',
    'ulimit -l unlimited',
    'echo; echo begin',
    `cd ${quoted(root)} && ${command.map(quoted).join(' ')}`,
    'echo "status $?"',
  ].join('\n');
  const kernel = unpackKernel();
  const qemu = spawn(
    'qemu-system-x86_64',
    [
      ...'-accel tcg -cpu max -smp 2 -m 4G -nic none -nographic -no-reboot'.split(' '),
      ...['-kernel', join(kernel.folder, `boot/vmlinuz-${kernel.version}`), '-initrd', packInitrd(kernel, job)],
      ...['-append', 'console=ttyS0 loglevel=0 panic=-1'],
      ...['-virtfs', 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'],
    ],
    {stdio: ['ignore', 'pipe', 'inherit']},
  );
  let [hasBegun, status] = [false, undefined];
  for await (const line of createInterface(qemu.stdout)) {
    status ??= /^status (\d+)$/.exec(line)?.[1];
    if (hasBegun && status === undefined) console.log(line);
    hasBegun ||= line === 'begin';
  }
  if (status !== '0') fail(`the guest ended with ${status ? `status ${status}` : 'no result'}`);
}
