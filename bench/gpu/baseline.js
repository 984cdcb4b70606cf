// Checks partition() against CuPy and PyTorch, where the host has them: a stable sort by our partition numbers must give
// our rows. Its time, which leaves out the hashing, is a baseline. Without TEST_DEVICE=gpu it only rehearses.
import {Caller, isEmulated, onHost} from '../../test/support/helpers/device.js';
import {spawnSync} from 'node:child_process';
import {mkdtempSync, rmSync, writeFileSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {makeVector, Table} from 'apache-arrow';
import {hash, partition} from 'gpu-exchange';
import {python} from '../../scripts/lib/prerequisites.js';
import {succeeds} from '../../scripts/lib/run.js';
import {fromRoot} from '../../test/support/helpers/processes.js';
import {median} from '../data.js';
import {INT_ROW_BYTES, intColumns} from './tables.js';

const COUNTS = [8, 256, 1024];
const [BYTES, ROUNDS] = isEmulated ? [2 ** 18, 1] : [2 ** 26, 12];

function skip(reason) {
  console.log(`There is no library to compare with: ${reason}`);
  // See scripts/gpu/steps.js.
  process.exit(77);
}
if (!succeeds(python, ['--version'])) skip(`${python} was not found`);

const folder = mkdtempSync(join(tmpdir(), 'gpu-exchange-baseline-'));
process.once('exit', () => rmSync(folder, {recursive: true}));

function save(name, arrays) {
  const bytes = arrays.map(({buffer, byteOffset, byteLength}) => new Uint8Array(buffer, byteOffset, byteLength));
  writeFileSync(join(folder, name), Buffer.concat(bytes));
}
const columnsOf = (batches) => [...'abcd'].flatMap((name) => batches.map((batch) => batch.getChild(name).toArray()));

/** From the CPU, so that a mistake in the device's hash cannot agree with itself. */
async function numbersOf(input, partitioning) {
  const numbers = new Int16Array(input.numRows);
  const row = makeVector(new Int32Array(input.numRows).map((_, i) => i));
  for (const piece of await partition(new Table({a: input.getChild('a'), row}), partitioning)) {
    for (const i of piece.toArrow().getChild('row').toArray()) numbers[i] = piece.partition;
  }
  return numbers;
}

const input = intColumns(BYTES / INT_ROW_BYTES);
const onGpu = new Caller().table(input);
save('input', columnsOf([input]));
const ourSeconds = {};
for (const count of COUNTS) {
  const partitioning = hash(['a'], count);
  save(`${count}.numbers`, [await numbersOf(input, partitioning)]);
  const seconds = [];
  let pieces = [];
  for (let round = 0; round < ROUNDS; round++) {
    for (const piece of pieces) piece.dispose();
    const start = performance.now();
    pieces = await partition(onGpu, partitioning);
    seconds.push((performance.now() - start) / 1000);
  }
  ourSeconds[count] = median(seconds.slice(-9));
  save(`${count}.ours`, columnsOf((await onHost(pieces)).map((piece) => piece.toArrow())));
  for (const piece of pieces) piece.dispose();
}

const args = ['-B', fromRoot('bench/gpu/stable_sort.py'), folder, isEmulated ? 'cpu' : 'gpu', ...COUNTS];
const {status, stdout} = spawnSync(python, args, {encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit']});
if (status !== 0) process.exit(1);
const {results, missing} = JSON.parse(stdout.trim().split('\n').at(-1));
if (results.length === 0) skip(missing.join('; '));

for (const reason of missing) console.log(`Left out: ${reason}`);
console.log(
  `| Stable sort of ${BYTES / 2 ** 20} MiB | Rows | Ours, GB/s | Theirs without the hash, GB/s |\n|---|---|---|---|`,
);
for (const {library, count, differences, seconds} of results) {
  const speeds = [ourSeconds[count], seconds].map((time) => (BYTES / time / 1e9).toFixed(1));
  const rows = differences === 0 ? 'the same' : `${differences} values DIFFER`;
  console.log(`| ${library}, ${count} ways | ${rows} | ${isEmulated ? 'rehearsed' : speeds.join(' | ')} |`);
}
process.exitCode = results.every(({differences}) => differences === 0) ? 0 : 1;
