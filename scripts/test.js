// Runs the tests, passing its arguments on to ava, and ends with a count.
import {spawn} from 'node:child_process';
import {randomUUID} from 'node:crypto';
import {once} from 'node:events';
import {join} from 'node:path';
import {stripVTControlCharacters} from 'node:util';
import {root} from './lib/run.js';
import {wheels} from './lib/wheels.js';

const env = {...process.env, UCX_NET_DEVICES: 'lo', GPU_EXCHANGE_SECRET: randomUUID()};
// TEST_DEVICE is set where only the device tests run, which need no Python. All others expect to find no GPU.
if (!env.TEST_DEVICE) Object.assign(env, {PYTHONPATH: wheels('peers'), CUDA_VISIBLE_DEVICES: ''});
env.TEST_DATA ??= join(root, '../shared/data');
const ava = spawn(process.execPath, ['node_modules/.bin/ava', ...process.argv.slice(2)], {
  cwd: root,
  env,
  stdio: ['ignore', 'pipe', 'inherit'],
});
// How scripts/gpu.js asks which tests are still running. Every other process in the group ignores this signal.
process.on('SIGURG', () => ava.kill('SIGINT'));
let output = '';
ava.stdout.setEncoding('utf8').on('data', (text) => {
  output += text;
  process.stdout.write(text);
});
const [status] = await once(ava, 'close');

const text = stripVTControlCharacters(output);
const count = (what) => Number(new RegExp(`^ *(\\d+) tests? ${what}$`, 'm').exec(text)?.[1] ?? 0);
// Once a test has failed, ava does not say how many passed.
const passed = count('passed') || (text.match(/^ *✔ /gm)?.length ?? 0);
// A crash or a timeout fails the run without failing any one test.
const failed = count('failed') || (status === 0 ? 0 : 1);
console.log(`${passed} passed, ${failed} failed${count('skipped') ? `, ${count('skipped')} skipped` : ''}`);
process.exitCode = failed === 0 ? 0 : 1;
