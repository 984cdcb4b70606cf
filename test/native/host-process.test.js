// The package is a guest in its process: threads, children, signals and the garbage collector work as they do without it.
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {ENDLESS, Party, startTask} from '../support/helpers/party.js';
import {runProgram} from '../support/helpers/processes.js';

async function passes(t, options, program = 'guest') {
  t.deepEqual(await runProgram(program, options), {status: 0, stdout: '', stderr: ''});
}

for (const [kind, workers] of Object.entries({shm: 22, tcp: 22, tls: 6})) {
  const node = optionsFor(kind);
  test.serial(`${kind}: ${workers} workers that are terminated in mid-transfer leave nothing behind`, (t) =>
    passes(t, {script: 'workers', workers, node}),
  );

  for (const script of [
    'process.exit in a worker, and then beside one',
    'a child process inherits no descriptor or setting',
    'transfers are aborted, disposed of and collected beside a healthy one',
  ]) {
    test.serial(`${kind}: ${script}`, (t) => passes(t, {script, node}));
  }
}

for (const ending of ['closing at once, twice', 'closing under traffic', 'leaving idle communicators open']) {
  test.serial(`tls: the process exits cleanly after ${ending}`, (t) =>
    passes(t, {ending, ...optionsFor('tls')}, 'exits'),
  );
}

test.serial('WebAssembly traps throw', (t) => passes(t, {script: 'WebAssembly traps throw', node: optionsFor('shm')}));

test.serial('SIGHUP ends a process in mid-transfer, silently', async (t) => {
  const [producer, consumer] = await Promise.all([Party.open(t), Party.open(t)]);
  const {reading} = await startTask(producer, consumer, ENDLESS);
  process.kill(producer.pid, 'SIGHUP');
  t.is(await producer.exited, 'SIGHUP');
  t.is(producer.stderr, '');
  t.like(await reading, {error: {code: 'PEER_LOST'}});
});
