// The commands that look at this machine, and what happens where the addon cannot load.
import {chmodSync, cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import test from 'ava';
import {remedyFor} from '../../dist/internals.js';
import {cli, execute, folderFor, fromRoot} from '../support/helpers/processes.js';

test('doctor shows what it found and where the secret is from, but not the secret', async (t) => {
  const {status, stdout, stderr} = await cli(['doctor'], {env: {GPU_EXCHANGE_SECRET: 'open sesame'}});
  t.like({status, stderr}, {status: 0, stderr: ''});
  for (const line of [
    /^Versions +gpu-exchange \d.*apache-arrow \d.*Node \d.*glibc \d/m,
    /^UCX +1\.\d+\.\d+, bundled, in \/.*libucx/m,
    /^Transports +shared memory, TCP, CUDA IPC/m,
    /^Interfaces .*lo \(127\.0\.0\.1/m,
    /^Processor +\d+ cores?, with the (avx512|avx2|portable) kernels/m,
    /^GPUs +none/m,
    /^Limits +[\d,]+ open files/m,
    /^Secret +from GPU_EXCHANGE_SECRET$/m,
    /^Shared memory +two processes exchanged their rows over shm$/m,
    /^Network +two processes exchanged their rows over tcp$/m,
  ])
    t.regex(stdout, line);
  t.notRegex(stdout, /sesame/);
});

test('doctor says what to do about whatever is amiss, and fails if nothing could work', async (t) => {
  const config = folderFor(t);
  mkdirSync(join(config, 'gpu-exchange'));
  writeFileSync(join(config, 'gpu-exchange/secret'), 'known to all');
  chmodSync(join(config, 'gpu-exchange/secret'), 0o644);
  const env = {
    GPU_EXCHANGE_SECRET: '',
    XDG_CONFIG_HOME: config,
    UCX_NET_DEVICES: 'nope',
    GPU_EXCHANGE_UCX: config,
    TMPDIR: '/nonexistent',
  };
  const {status, stdout} = await cli(['doctor', '--json'], {env});
  const advice = Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.subject, finding.advice]));
  t.is(status, 1);
  t.regex(advice.Secret, /chmod 600/);
  t.regex(advice.Interfaces, /names no device here/);
  t.regex(advice.UCX, /unset it to use the bundled UCX/);
  t.regex(advice.Spilling, /Set TMPDIR/);
});

test('doctor shows its findings where there is no temporary folder to run its trial in', async (t) => {
  const {status, stdout} = await cli(['doctor'], {env: {TMPDIR: '/nonexistent'}});
  t.is(status, 1);
  t.regex(stdout, /^Versions [^]*^Spilling +\/nonexistent does not exist\n +! Set TMPDIR/m);
});

test('a system that cannot load the addon is told what it needs', (t) => {
  t.regex(remedyFor('invalid ELF header', 'darwin'), /only on Linux/);
  t.regex(remedyFor('Error loading shared library ld-linux-x86-64.so.2: No such file or directory'), /needs glibc/);
  t.regex(remedyFor("/lib64/libc.so.6: version `GLIBC_2.34' not found"), /newer system; install .* git/);
  t.regex(remedyFor("/lib64/libstdc++.so.6: version `GLIBCXX_3.4.30' not found"), /newer system/);
});

test('an addon that is missing or damaged gets a message with the remedy', async (t) => {
  const folder = folderFor(t);
  for (const path of ['bin', 'dist', 'package.json', 'build/native'])
    cpSync(fromRoot(path), join(folder, path), {recursive: true});
  symlinkSync(fromRoot('node_modules'), join(folder, 'node_modules'));
  const doctor = async () => (await execute(process.execPath, [join(folder, 'bin/gpu-exchange.js'), 'doctor'])).stdout;
  writeFileSync(join(folder, 'build/native/libucx/lib/libucs.so.0'), 'not a library');
  t.regex(await doctor(), /could not be loaded \(.*libucs.*\); it may be damaged.*install it again/);
  rmSync(join(folder, 'build'), {recursive: true});
  t.regex(await doctor(), /could not be loaded.*npm run build/);
});

test("bench gives every figure, on ranks of its own or a launcher's", async (t) => {
  const bench = ['bench', '--size', '256KiB', '--json'];
  const launched = ['run', '-n', 3, '--', process.execPath, fromRoot('bin/gpu-exchange.js'), ...bench];
  for (const [args, ranks, transport] of [
    [bench, 2, 'shm'],
    [[...launched, '--transport=network'], 3, 'tcp'],
  ]) {
    const figures = JSON.parse((await cli(args)).stdout);
    t.is(figures.length, 14);
    t.true(figures.every(({bytesPerSecond}) => bytesPerSecond > 0));
    t.is(figures[2].work, `rank ${ranks - 1} to rank 0 over ${transport}, 4 KiB batches`);
    t.is(figures[9].work, `shuffle(), ${ranks} ranks, 1000 partitions`);
    t.is(figures[13].work, `shuffle(), ${ranks} ranks, 8 partitions, strings`);
  }
});
