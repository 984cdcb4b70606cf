// sort.js PATH KEY PASSES, or sort.js ROWS PASSES for so many random Int32 keys. Prints the seconds of each pass.
import assert from 'node:assert/strict';
import {Group} from 'gpu-exchange';
import {loadBatches, peakMemory, randomInts, sum} from '../data.js';
import {readAll} from '../reading.js';

const BATCH_ROWS = 2 ** 21;
const args = process.argv.slice(2);
const passes = Number(args.pop());
const [source, key = 'c0'] = args;
const batches =
  args.length > 1 ? loadBatches(source) : Array.from({length: source / BATCH_ROWS}, () => randomInts(1, BATCH_ROWS));
const group = await Group.join();

const seconds = [];
while (seconds.length < passes) {
  const start = performance.now();
  const rows = await readAll(group.sort(batches, [key]));
  seconds.push((performance.now() - start) / 1000);
  assert.equal(rows, sum(batches.map(({numRows}) => numRows)));
}
const figures = {seconds, peakMemory: peakMemory()};
// Outside the clock: the keys come in order, and the last column has the values that it had.
function checksumOf(batch) {
  const {buffer, byteOffset, byteLength} = batch.getChildAt(batch.numCols - 1).toArray();
  let total = 0;
  for (const word of new Uint16Array(buffer, byteOffset, byteLength / 2)) total += word;
  return total;
}
let last = -Infinity;
function check(batch) {
  for (const value of batch.getChild(key).toArray()) assert(last <= (last = value));
  return checksumOf(batch);
}
const checksum = await readAll(group.sort(batches, [key]), check);
assert.equal(checksum, sum(batches.map(checksumOf)));
console.log(JSON.stringify(figures));
await group.close();
