// The seeded tests of spilling, at length.
import test from 'ava';
import {execute, fromRoot} from '../../support/helpers/processes.js';

const LONG_RUNS = {
  '10,000 interleavings of spilling, retained outputs and retries': [
    ['test/store/spill-and-retry.test.js'],
    {TEST_SIMULATION_RUNS: 10_000},
  ],
  '3,000 damaged spill files': [['test/store/spill.test.js', '--match=fuzzing*'], {TEST_FUZZ_RUNS: 3000}],
};
for (const [name, [args, env]] of Object.entries(LONG_RUNS)) {
  test.serial(name, async (t) => {
    const {status, stdout} = await execute(process.execPath, ['scripts/test.js', '--timeout=60m', ...args], {
      cwd: fromRoot(''),
      env,
    });
    t.is(status, 0, stdout);
  });
}
