// Measures spilling beside plain sequential writes and reads in the same folder, and how it scales.
import {execFileSync} from 'node:child_process';
import {randomBytes} from 'node:crypto';
import {closeSync, mkdtempSync, openSync, readSync, rmSync, unlinkSync, writeSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {root} from '../scripts/lib/run.js';
import {median} from './data.js';

const [MiB, GiB] = [2 ** 20, 2 ** 30];
const folder = mkdtempSync(join(tmpdir(), 'gpu-exchange-bench-'));
process.once('exit', () => rmSync(folder, {recursive: true}));

function ours(bytes, partitions, tasks) {
  const args = ['bench/ours/spill.js', folder, bytes, partitions, tasks];
  const env = {...process.env, GPU_EXCHANGE_SECRET: folder};
  return JSON.parse(execFileSync(process.execPath, args, {cwd: root, env, stdio: ['ignore', 'pipe', 'inherit']}));
}

/** Like spilling, this does not wait for the page cache to be flushed. */
function plain(bytes) {
  const [path, block] = [join(folder, 'plain'), randomBytes(MiB)];
  const file = openSync(path, 'w+');
  unlinkSync(path);
  const [write, read] = [writeSync, readSync].map((transfer) => {
    const start = performance.now();
    for (let at = 0; at < bytes; at += MiB) transfer(file, block, 0, MiB, at);
    return (performance.now() - start) / 1000;
  });
  closeSync(file);
  return {write, read};
}

const speed = (bytes, seconds) => (bytes / seconds / 1e9).toFixed(2);
const mebibytes = (bytes) => `${Math.round(bytes / MiB)} MiB`;

console.log(
  '| 10 GiB, 8 partitions | Ours, GB/s | Plain file, GB/s | Ratio | Rounds | Peak memory |\n|---|---|---|---|---|---|',
);
const rounds = Array.from({length: 3}, () => [plain(10 * GiB), ours(10 * GiB, 8, 1)]);
for (const step of ['write', 'read']) {
  const [theirs, mine] = [0, 1].map((side) => median(rounds.map((round) => round[side][step])));
  const ratios = rounds.map((round) => round[0][step] / round[1][step]);
  const cells = [
    step,
    ...[mine, theirs].map((seconds) => speed(10 * GiB, seconds)),
    `${(theirs / mine).toFixed(2)}x`,
    `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`,
    mebibytes(Math.max(...rounds.map((round) => round[1].peakMemory))),
  ];
  console.log(`| ${cells.join(' | ')} |`);
}

const GROWTH = {
  'data: 1 to 10 GiB': (times) => [times * GiB, 8, 1],
  'partitions: 100 to 1,000, in 1 GiB': (times) => [GiB, times * 100, 1],
  'partitions: 1,000 to 10,000, in 1 GiB': (times) => [GiB, times * 1000, 1],
  'sources: 100 to 1,000, of 4 MiB each': (times) => [times * 400 * MiB, 8, times * 100],
};
console.log('\n| Ten times the | Seconds | Ratio | Peak memory |\n|---|---|---|---|');
function compare(name, measure) {
  const runs = [1, 10].map(measure);
  const seconds = runs.map(({write, read}) => write + read);
  const cells = [
    seconds.map((time) => time.toFixed(1)).join(', '),
    `${(seconds[1] / seconds[0]).toFixed(1)}x`,
    runs.flatMap(({peakMemory}) => (peakMemory ? mebibytes(peakMemory) : [])).join(', '),
  ];
  console.log(`| ${name} | ${cells.join(' | ')} |`);
}
compare('data, for the plain file: 1 to 10 GiB', (times) => plain(times * GiB));
for (const [name, sized] of Object.entries(GROWTH)) compare(name, (times) => ours(...sized(times)));
