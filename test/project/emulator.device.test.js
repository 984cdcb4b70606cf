// The emulator notices mistakes: its own checks fire, and each guard on ordering is needed for some test to pass.
import {isEmulated} from '../support/helpers/device.js';
import {execFileSync} from 'node:child_process';
import {readFileSync} from 'node:fs';
import test from 'ava';
import {MUTATED_FILE, MUTATIONS} from '../support/emulator/mutate.js';
import {execute, fromRoot} from '../support/helpers/processes.js';

const emulated = isEmulated ? test.serial : test.skip;

emulated("the emulator's own checks catch planted faults, and pass correct code", async (t) => {
  const program = fromRoot('build/test/emulated/emulator_self_test');
  const env = {LD_PRELOAD: ''};
  const cases = execFileSync(program, {encoding: 'utf8', env}).trim().split('\n');
  t.true(cases.length > 20);
  for (const [name, expected] of cases.map((line) => line.split('\t'))) {
    const {status, stderr} = await execute(program, [name], {env});
    t.is(status, {ok: 0, SIGSEGV: 'SIGSEGV'}[expected] ?? 'SIGABRT', name);
    if (status === 'SIGABRT') t.true(stderr.includes(expected), `${name}: ${stderr}`);
  }
});

/** For each guard, how the titles begin of the tests that must all fail without it, and how many those are. */
const WITNESSES = {
  'the event before tagSend': ['a body is sent only once it is packed', 2],
  'the wait before tagRecv': ['a receive is posted only once its memory is free', 2],
  "the wait on the caller's stream": ["kernels wait for the caller's stream", 3],
  'the hold on a borrowed buffer': ['borrowed memory is held', 1],
  "the wait for a borrowed table's data": ["a borrower's stream waits", 1],
  "the wait until the caller's memory has been read": ["the caller's memory is free", 3],
};

for (const [name, [guard]] of Object.entries(MUTATIONS)) {
  emulated(`taking out ${name} fails a test`, async (t) => {
    t.is(readFileSync(fromRoot(MUTATED_FILE), 'utf8').split(guard).length, 2, 'the guard has been rewritten');
    const [title, count] = WITNESSES[name];
    const {stdout} = await execute(
      process.execPath,
      ['node_modules/.bin/ava', '--tap', 'test/native/stream-order.device.test.js', `--match=${title}*`],
      {
        cwd: fromRoot(''),
        env: {
          TEST_MUTATION: name,
          NODE_OPTIONS: `--import=${new URL('../support/emulator/mutate.js', import.meta.url)}`,
        },
      },
    );
    t.is(stdout.match(/^not ok/gm)?.length, count, stdout);
    // They fail on wrong rows, not on some accident of the mutation.
    t.is(stdout.match(/intact: false|Value is not `true`/g)?.length, count, stdout);
  });
}
