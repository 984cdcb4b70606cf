// The steps of test:gpu, in their order. Each resolves to a `verdict`, whether that `isGood`, and `details`.
import {readdirSync} from 'node:fs';
import {root, succeeds} from '../lib/run.js';
import {runLogged} from './logged.js';
import {transfersIn, usedCudaIpc} from './protocols.js';
import {detailsOf} from './summary.js';

const KERNELS = ['test/partition/kernels.device.test.js', '--match=!65,536*'];
const ALL_FILES = readdirSync(`${root}/test`, {recursive: true})
  .filter((name) => name.endsWith('.device.test.js'))
  .map((name) => `test/${name}`);
/** The status by which bench/gpu/baseline.js says that it has nothing to compare with. */
const NO_LIBRARY = 77;

const node = (...args) => [process.execPath, ...args];
const tests = (...args) => node('scripts/test.js', ...args);

function outcomeOf(result) {
  const isGood = result.status === 0;
  const verdict = isGood ? 'passed' : result.stopped ? 'STOPPED before its end' : `FAILED (${result.status})`;
  return {verdict, isGood, details: detailsOf(result)};
}

const plain = (command) => async (context) => outcomeOf(await runLogged(command, context));

async function protocols(context) {
  const command = tests('test/exchange/delivery.device.test.js', '--match=*device to device, directly');
  const result = await runLogged(command, {...context, env: {UCX_PROTO_INFO: 'used'}});
  const [outcome, transfers] = [outcomeOf(result), transfersIn(result.output)];
  outcome.details.push(
    ...transfers.map(({operation, count, method, lanes}) => `${count} × ${operation}: ${method}, over ${lanes}`),
  );
  if (!outcome.isGood || usedCudaIpc(transfers)) return outcome;
  if (transfers.length === 0) return {...outcome, isGood: false, verdict: 'FAILED (UCX reported no transfer)'};
  if (context.emulated) return {...outcome, verdict: 'rehearsed (on a GPU, this would fail for want of CUDA IPC)'};
  return {...outcome, isGood: false, verdict: 'FAILED (the tables did not go by CUDA IPC)'};
}

async function baseline(context) {
  const result = await runLogged(node('bench/gpu/baseline.js'), context);
  if (result.status !== NO_LIBRARY) return outcomeOf(result);
  return {verdict: 'skipped', isGood: true, details: result.output.trim().split('\n')};
}

const checkedBy =
  (tool, ...args) =>
  async (context) => {
    const [command, options] = [tests(...args, '--match=!*a fault*'), {...context, env: {TEST_CASES: '30'}}];
    if (context.emulated) {
      const outcome = await plain(command)(options);
      return outcome.isGood ? {...outcome, verdict: 'rehearsed (without compute-sanitizer)'} : outcome;
    }
    const sanitizer = [
      process.env.COMPUTE_SANITIZER,
      'compute-sanitizer',
      '/usr/local/cuda/bin/compute-sanitizer',
    ].find((program) => program && succeeds(program, ['--version']));
    if (!sanitizer)
      return {verdict: 'NOT RUN (no compute-sanitizer; install the CUDA toolkit, or set COMPUTE_SANITIZER)'};
    // A full pool and an event that is not ready are errors to CUDA, and some tests break the device on purpose.
    const checker = [
      sanitizer,
      `--tool=${tool}`,
      '--target-processes=all',
      '--error-exitcode=1',
      '--report-api-errors=no',
    ];

    // Some sandboxes refuse it the device. A cold start is slow, so the probe may take as long as the step.
    const open = "const {Device} = await import('./dist/internals.js'); await Device.numbered(0).open()";
    const probe = await runLogged([...checker, ...node('--input-type=module', '-e', open)], context);
    if (probe.stopped) return outcomeOf(probe);
    if (probe.status !== 0) return {...outcomeOf(probe), verdict: 'NOT RUN (compute-sanitizer cannot use this device)'};
    return plain([...checker, ...command])(options);
  };

/** A step gets its `limit` in milliseconds, or else a share of the time that is left, by its `weight`. */
export const stepsFor = (emulated) => ({
  smoke: {weight: 0, limit: emulated ? Infinity : 50_000, run: plain(tests('test/project/smoke.device.test.js'))},
  protocols: {weight: 3, run: protocols},
  // ava gives up on a file that hangs, and goes on to the rest.
  tests: {weight: 12, run: plain(tests(...ALL_FILES, ...(emulated ? [] : ['--timeout=90s'])))},
  baseline: {weight: 5, run: baseline},
  benchmark: {weight: 12, run: plain(node('bench/gpu.js'))},
  memcheck: {weight: 7, run: checkedBy('memcheck', ...ALL_FILES)},
  racecheck: {weight: 3, run: checkedBy('racecheck', ...KERNELS)},
  initcheck: {weight: 2, run: checkedBy('initcheck', ...KERNELS)},
  synccheck: {weight: 2, run: checkedBy('synccheck', ...KERNELS)},
});
