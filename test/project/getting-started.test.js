// What a new user meets first.
import {readFileSync} from 'node:fs';
import test from 'ava';
import {cli, execute, FLIGHTS, folderFor, fromRoot} from '../support/helpers/processes.js';

test('a missing compiler, Python or pip gets a message with the remedy', async (t) => {
  const withoutPip = folderFor(t);
  await execute(process.env.PYTHON ?? 'python3', ['-m', 'venv', '--without-pip', withoutPip]);
  for (const [env, message] of [
    [{CXX: 'no-such-compiler'}, /no C\+\+20 compiler was found.*apt install g\+\+/],
    [{PYTHON: 'no-such-python'}, /Python 3 was not found.*apt install python3/],
    [{PYTHON: `${withoutPip}/bin/python`}, /has no pip.*apt install python3-pip/],
  ]) {
    const {status, stderr} = await execute(process.execPath, [fromRoot('scripts/build.js')], {env});
    t.is(status, 1);
    t.regex(stderr, message);
  }
});

test("the README's producer and consumers run as shown", async (t) => {
  const readme = readFileSync(fromRoot('README.md'), 'utf8');
  const [producer, consumer] = ['producer', 'consumer'].map((name) => fromRoot(`examples/${name}.js`));
  for (const path of [producer, consumer]) t.true(readme.includes(readFileSync(path, 'utf8')));

  const runs = await Promise.all(
    [[consumer, '0'], [consumer, '1'], [producer]].map((args) => execute(process.execPath, args)),
  );
  t.like(runs, Array(3).fill({status: 0, stderr: ''}));
  for (const {stdout} of runs.slice(0, 2)) t.true(stdout !== '' && readme.includes(stdout.trim()), stdout);
});

test('without a GPU, the GPU tests and shuffle --device fail and say why', async (t) => {
  const tests = await execute(process.execPath, [fromRoot('scripts/gpu.js')]);
  t.is(tests.status, 1);
  t.regex(tests.stderr, /these tests need a GPU, but (there is no NVIDIA driver|CUDA sees no GPU)/);
  const shuffle = await cli([
    'shuffle',
    FLIGHTS,
    '--by',
    'origin',
    '--partitions',
    2,
    '--out',
    `${folderFor(t)}/out`,
    '--device',
  ]);
  t.is(shuffle.status, 1);
  t.regex(shuffle.stderr, /^gpu-exchange: --device needs a GPU: (there is no NVIDIA driver|CUDA sees no GPU).*\n$/);
});
