// Tests and measures the device path on a real GPU, within a time limit. It needs a build, but neither Python nor a
// network. All that the steps print goes into a log, and the end of the output is a short summary.
import {appendFileSync, mkdirSync, writeFileSync} from 'node:fs';
import {resolve} from 'node:path';
import {Command, InvalidArgumentError} from 'commander';
import {Device} from '../dist/internals.js';
import {stepsFor} from './gpu/steps.js';
import {headlineOf, summaryOf} from './gpu/summary.js';
import {chosenSteps, fail, root} from './lib/run.js';

function toMinutes(text) {
  if (!(Number(text) > 0 && Number(text) <= 1440)) throw new InvalidArgumentError('Give a number up to 1440.');
  return Number(text);
}

const command = new Command('test:gpu')
  .argument('[steps...]', `some of ${Object.keys(stepsFor(false)).join(', ')} (default: all)`)
  .option('--emulated', 'rehearse on the emulator, without a GPU or compute-sanitizer')
  .option('--log-dir <folder>', 'where test-gpu.log and summary.txt go', resolve(root, 'build/gpu-logs'))
  .option('--minutes <limit>', 'the time that the chosen steps share (default: 8, or 120 when emulated)', toMinutes)
  .parse();
const {emulated = false, logDir, minutes = emulated ? 120 : 8} = command.opts();
const deadline = performance.now() + minutes * 60_000;
const names = chosenSteps(Object.keys(stepsFor(emulated)), command.args);
const steps = Object.entries(stepsFor(emulated)).filter(([name]) => names.includes(name));
if (!emulated)
  await Device.count().catch(({message}) =>
    fail(`these tests need a GPU, but ${message}. Without one, use npm run test:emulated.`),
  );

const log = resolve(logDir, 'test-gpu.log');
try {
  mkdirSync(logDir, {recursive: true});
  writeFileSync(log, '');
} catch ({message}) {
  fail(`cannot write the log: ${message}`);
}
const interrupt = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => interrupt.abort());

const results = [];
const summary = () => summaryOf(`On ${emulated ? 'the emulator' : 'a GPU'}, with the full log in ${log}:`, results);

function reasonNotToRun() {
  if (interrupt.signal.aborted) return 'interrupted';
  if (results[0]?.name === 'smoke' && !results[0].isGood) return 'smoke failed; leave it out to run this anyway';
  return performance.now() >= deadline ? 'no time was left' : undefined;
}

for (const [i, [name, step]] of steps.entries()) {
  const started = performance.now();
  // Time that a step leaves goes to those after it.
  const share = step.weight / steps.slice(i).reduce((total, [, {weight}]) => total + weight, 0);
  const limit = Math.ceil(Math.max(Math.min(step.limit ?? (deadline - started) * share, deadline - started), 0));
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), limit);
  const signal = AbortSignal.any([interrupt.signal, stop.signal]);
  appendFileSync(log, `\n== ${name}, with ${Math.round(limit / 1000)} s\n`);

  const reason = reasonNotToRun();
  const outcome = reason ? {verdict: `NOT RUN (${reason})`} : await step.run({log, signal, emulated});
  clearTimeout(timer);
  results.push({name, seconds: (performance.now() - started) / 1000, details: [], ...outcome});
  // After each step, in case this process is killed before the last.
  writeFileSync(resolve(logDir, 'summary.txt'), `${summary()}\n`);
  if (i + 1 < steps.length) console.log(headlineOf(results.at(-1)));
}
console.log(`\n${summary()}`);
process.exitCode = results.every(({isGood}) => isGood) ? 0 : 1;
