// Runs the device tests on a real GPU, then again under compute-sanitizer, and then the benchmark. It needs a build,
// but neither Python nor a network. Words as arguments choose steps; --emulated rehearses them without a GPU
// or compute-sanitizer.
import {spawn, spawnSync} from 'node:child_process';
import {randomUUID} from 'node:crypto';
import {once} from 'node:events';
import {readdirSync} from 'node:fs';
import {Device} from '../dist/internals.js';
import {chosenSteps, fail, root, succeeds} from './lib/run.js';

const words = process.argv.slice(2).filter((word) => word !== '--emulated');
const isRehearsal = process.argv.includes('--emulated');
if (!isRehearsal)
  await Device.count().catch(({message}) =>
    fail(`these tests need a GPU, but ${message}. Without one, use npm run test:emulated.`),
  );

const sanitizer = [process.env.COMPUTE_SANITIZER, 'compute-sanitizer', '/usr/local/cuda/bin/compute-sanitizer'].find(
  (program) => program && succeeds(program, ['--version']),
);
const tests = (...args) => [process.execPath, 'scripts/test.js', ...args];
// A full pool and an event that is not ready are errors to CUDA, and some tests break the device on purpose.
const checker = (tool) => [
  sanitizer,
  `--tool=${tool}`,
  '--target-processes=all',
  '--error-exitcode=1',
  '--report-api-errors=no',
];
const checkedBy = (tool, ...args) => [...(isRehearsal ? [] : checker(tool)), ...tests(...args, '--match=!*a fault*')];
/** Why compute-sanitizer cannot check anything here, if it cannot. Some sandboxes refuse it the device. */
function sanitizerProblem() {
  if (!sanitizer) return 'compute-sanitizer was not found; install the CUDA toolkit, or set COMPUTE_SANITIZER';
  const open = "const {Device} = await import('./dist/internals.js'); await Device.numbered(0).open()";
  const [program, ...args] = [...checker('memcheck'), process.execPath, '--input-type=module', '-e', open];
  const {status, stdout} = spawnSync(program, args, {cwd: root, encoding: 'utf8', timeout: 10_000});
  return status === 0 ? undefined : `compute-sanitizer cannot use this device: ${stdout.trim()}`;
}
const unchecked = isRehearsal ? undefined : sanitizerProblem();
const KERNELS = 'test/partition/kernels.device.test.js';
const allFiles = readdirSync(`${root}/test`, {recursive: true})
  .filter((name) => name.endsWith('.device.test.js'))
  .map((name) => `test/${name}`);

/** The stages run one after another, and the steps of each side by side. Their seconds add up to under 8 minutes. */
const STAGES = [
  [
    120,
    {
      tests: tests(...allFiles),
      protocols: tests('test/exchange/delivery.device.test.js', '--match=*device to device, directly'),
    },
  ],
  [
    200,
    {
      memcheck: checkedBy('memcheck', ...allFiles),
      racecheck: checkedBy('racecheck', KERNELS, '--match=!65,536*'),
      initcheck: checkedBy('initcheck', KERNELS, '--match=!65,536*'),
      synccheck: checkedBy('synccheck', KERNELS, '--match=!65,536*'),
    },
  ],
  [150, {benchmark: [process.execPath, 'bench/gpu.js']}],
];

async function runStep(name, [program, ...args], seconds) {
  if (unchecked && name.endsWith('check')) return {name, status: 1, summary: `${name}: NOT RUN (${unchecked})`};
  const env = {...process.env, TEST_DEVICE: isRehearsal ? 'emulator' : 'gpu', GPU_EXCHANGE_SECRET: randomUUID()};
  if (name.endsWith('check')) env.TEST_CASES = '30';
  // Only UCX knows whether a direct transfer really used CUDA IPC.
  if (name === 'protocols') env.UCX_PROTO_INFO = 'y';
  const started = performance.now();
  // In a process group of its own, so that all of it can be ended.
  const child = spawn(program, args, {cwd: root, env, detached: true, stdio: ['ignore', 'pipe', 'pipe']});
  const stop = () => process.kill(-child.pid, 'SIGKILL');
  const timer = setTimeout(stop, seconds * 1000);
  process.once('SIGINT', stop);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const [status] = await once(child, 'close');
  clearTimeout(timer);
  process.off('SIGINT', stop);
  console.log(`\n== ${name}\n${output}`);
  const outcome = status === 0 ? 'passed' : `FAILED (${status ?? `stopped, with a limit of ${seconds} s`})`;
  return {name, status, summary: `${name}: ${outcome} in ${Math.round((performance.now() - started) / 1000)} s`};
}

const names = chosenSteps(
  STAGES.flatMap(([, steps]) => Object.keys(steps)),
  words,
);
const results = [];
for (const [seconds, steps] of STAGES) {
  const chosen = Object.entries(steps).filter(([name]) => names.includes(name));
  results.push(
    ...(await Promise.all(chosen.map(([name, command]) => runStep(name, command, isRehearsal ? 600 : seconds)))),
  );
}
console.log(`\nOn ${isRehearsal ? 'the emulator' : 'a GPU'}:\n${results.map(({summary}) => summary).join('\n')}`);
process.exitCode = results.every(({status}) => status === 0) ? 0 : 1;
