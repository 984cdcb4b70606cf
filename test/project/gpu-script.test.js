// What test:gpu makes of its steps. A GPU is seldom at hand, so its report must be right the first time.
import {readFileSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import test from 'ava';
import {runLogged} from '../../scripts/gpu/logged.js';
import {transfersIn, usedCudaIpc} from '../../scripts/gpu/protocols.js';
import {detailsOf, summaryOf} from '../../scripts/gpu/summary.js';
import {until} from '../support/helpers/exchange.js';
import {execute, folderFor, fromRoot} from '../support/helpers/processes.js';
import {sequence} from '../support/helpers/tables.js';

const rehearse = (folder, ...args) =>
  execute(process.execPath, [fromRoot('scripts/gpu.js'), '--emulated', '--log-dir=logs', ...args], {cwd: folder});

test("a rehearsal keeps a log and a summary, and tells from UCX's own report that CUDA IPC was not used", async (t) => {
  const folder = folderFor(t);
  const {status, stdout} = await rehearse(folder, 'protocols');
  const [log, summary] = ['test-gpu.log', 'summary.txt'].map((name) =>
    readFileSync(join(folder, 'logs', name), 'utf8'),
  );
  t.is(status, 0, log);
  t.true(stdout.endsWith(summary));
  t.regex(summary, /^protocols: rehearsed[^]*rendezvous data send.*fragmented.*over sysv/m);

  // The same tables, in UCX's words for a device's memory, and for its ways to move that.
  const fragments = log.replaceAll('host memory', 'cuda/GPU0');
  const ipcWith = (method) =>
    fragments.replaceAll('fragmented copy-in copy-out', method).replaceAll('sysv/memory', 'cuda_ipc/cuda');
  const [ipc, pipelined] = [ipcWith('zero-copy write to remote'), ipcWith('cuda_copy, write to remote, frag host')];
  t.deepEqual(
    ['', log, fragments, pipelined, ipc + fragments, ipc].map((text) => usedCudaIpc(transfersIn(text))),
    [false, false, false, false, false, true],
  );
  const trialIn = (range) => ipc + fragments.replaceAll(/\S+\.\.inf/g, range);
  t.deepEqual(
    ['16K..128K', '0..262143', '0..256K'].map((range) => usedCudaIpc(transfersIn(trialIn(range)))),
    [true, true, false],
  );
});

test('steps for which no time is left fail the run, and a bad option is refused', async (t) => {
  const folder = folderFor(t);
  const late = await rehearse(folder, '--minutes=1e-9', 'tests', 'racecheck');
  t.is(late.status, 1);
  t.regex(late.stdout, /^tests: NOT RUN \(no time was left\).*\nracecheck: NOT RUN/m);
  t.like(await rehearse(folder, '--minutes=soon'), {status: 1, stdout: ''});
  t.regex((await rehearse(folder, 'smok')).stderr, /there is no step smok; choose from smoke, /);
});

test('a step that is stopped names the test that hangs, and those that failed', async (t) => {
  const folder = folderFor(t);
  const [log, config, stop] = [join(folder, 'log'), join(folder, 'ava.config.mjs'), new AbortController()];
  writeFileSync(config, "export default {files: ['test/support/programs/hung-tests.js'], workerThreads: false};");
  const command = [process.execPath, 'scripts/test.js', `--config=${config}`];
  const running = runLogged(command, {log, signal: stop.signal, emulated: true, grace: 200_000});
  t.teardown(() => stop.abort());
  await until(() => readFileSync(log, 'utf8').includes('the wrong one'));
  stop.abort();
  const result = await running;
  t.true(result.stopped);
  const details = detailsOf(result).join('\n');
  t.regex(details, /^still running in .*hung-tests.js: the stuck one\n.*\[fail\]: the wrong one/);
  t.notRegex(details, /behind/);
});

test('the summary has under 60 lines, and a step with many failures leaves room for the others', (t) => {
  const step = (name, count) => ({
    name,
    verdict: 'FAILED',
    seconds: 1,
    details: sequence(count).map((i) => `${name} ${i}`),
  });
  const lines = summaryOf('title', [step('many', 500), step('none', 0), step('some', 20)]).split('\n');
  t.true(lines.length < 60);
  t.deepEqual(lines.slice(-24, -20), [
    '  many 32',
    '  and 467 more in the log',
    'none: FAILED, 1 s',
    'some: FAILED, 1 s',
  ]);
  t.is(lines.at(-1), '  some 19');
});
