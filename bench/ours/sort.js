// sort.js PATH KEY PASSES, or sort.js ROWS PASSES for so many random Int32 keys. Prints the seconds of each pass.
import assert from 'node:assert/strict';
import {Group} from 'gpu-exchange';
import {checksumOf, loadBatches, peakMemory, randomInts, sum} from '../data.js';
import {read, readAll} from '../reading.js';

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
// Outside the clock: the keys of a part of the input come in order, with the values that they had.
const sample = batches.slice(0, 8);
const other = batches[0].schema.names.at(-1);
let [last, checksum] = [-Infinity, 0];
for await (const table of group.sort(sample, [key])) {
  checksum += read(table, (batch) => {
    for (const value of batch.getChild(key).toArray()) assert(last <= (last = value));
    return checksumOf([batch], other);
  });
}
assert.equal(checksum, checksumOf(sample, other));
console.log(JSON.stringify(figures));
await group.close();
