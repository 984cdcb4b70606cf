// partition.js PATH KEY COUNT PASSES. Prints the seconds of each pass, and the page faults in the last.
import assert from 'node:assert/strict';
import {hash, partition} from 'gpu-exchange';
import {loadBatches, sum} from '../data.js';
import {read} from '../reading.js';

const [path, key, count, passes] = process.argv.slice(2);
const batches = loadBatches(path);
const partitioning = hash([key], Number(count));

const seconds = [];
const faultsSoFar = () => process.resourceUsage().minorPageFault;
let faults;
while (seconds.length < passes) {
  const [faultsBefore, start] = [faultsSoFar(), performance.now()];
  let missing = 0;
  for (const batch of batches) {
    missing += batch.numRows;
    for (const piece of await partition(batch, partitioning)) missing -= read(piece);
  }
  seconds.push((performance.now() - start) / 1000);
  faults = faultsSoFar() - faultsBefore;
  assert.equal(missing, 0);
}
// Outside the clock: the rows of a sample have the same values afterwards, and each key is in one piece.
const sample = batches[0].slice(0, 20_000);
const contentsOf = (batch) => ({rows: batch.toArray().map(String), keys: new Set(batch.getChild(key)).size});
const whole = contentsOf(sample);
const pieces = (await partition(sample, partitioning)).map((piece) => read(piece, contentsOf));
assert.deepEqual(pieces.flatMap(({rows}) => rows).sort(), whole.rows.sort());
assert.equal(sum(pieces.map(({keys}) => keys)), whole.keys);
console.log(JSON.stringify({seconds, faults}));
