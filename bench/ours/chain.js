// chain.js BYTES PARTITIONS STAGES PASSES. Shuffles eight Int32 columns on one rank, each stage feeding the next.
// Prints the seconds of each pass, the mean rows in a table of the last stage, and the peak memory.
import assert from 'node:assert/strict';
import {Group, hash} from 'gpu-exchange';
import {peakMemory, randomInts} from '../data.js';
import {readAll} from '../reading.js';

const [COLUMNS, BATCH_ROWS] = [8, 262_144];
const [bytes, count, stages, passes] = process.argv.slice(2).map(Number);
const batchCount = Math.ceil(bytes / (4 * COLUMNS * BATCH_ROWS));
const batches = Array.from({length: 4}, () => randomInts(COLUMNS, BATCH_ROWS));
const group = await Group.join();

function* input() {
  for (let i = 0; i < batchCount; i++) yield batches[i % batches.length];
}

const seconds = [];
let tables = 0;
while (seconds.length < passes) {
  const start = performance.now();
  let stream = input();
  for (let seed = 1; seed <= stages; seed++) stream = group.shuffle(stream, hash(['c0'], count, {seed}));
  const rows = await readAll(stream);
  seconds.push((performance.now() - start) / 1000);
  assert.equal(rows, batchCount * BATCH_ROWS);
  tables += stream.stats().tables;
}
const tableRows = (passes * batchCount * BATCH_ROWS) / tables;
console.log(JSON.stringify({seconds, tableRows, peakMemory: peakMemory()}));
await group.close();
