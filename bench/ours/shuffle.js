// shuffle.js PATH PARTITIONS BATCH_ROWS PASSES, as the ranks of a group, each of which takes a share of the batches.
// Rank 0 prints the seconds of each pass, and the worst rank's peak memory and event-loop delay at the 99th percentile.
import assert from 'node:assert/strict';
import {monitorEventLoopDelay} from 'node:perf_hooks';
import {Group, hash} from 'gpu-exchange';
import {checksumOf, loadBatches, peakMemory, sum} from '../data.js';
import {gather} from '../ranks.js';
import {read, readAll} from '../reading.js';

const path = process.argv[2];
const [count, batchRows, passes] = process.argv.slice(3).map(Number);
const group = await Group.join();
const all = loadBatches(path);
const batches = all
  .filter((_, i) => i % group.size === group.rank)
  .flatMap((batch) =>
    Array.from({length: Math.ceil(batch.numRows / batchRows)}, (_, i) =>
      batch.slice(i * batchRows, (i + 1) * batchRows),
    ),
  );
const total = async (value) => sum(await gather(group, value));
const worst = async (value) => Math.max(...(await gather(group, value)));

const delay = monitorEventLoopDelay({resolution: 1});
const seconds = [];
while (seconds.length < passes) {
  await group.barrier();
  const start = performance.now();
  const rows = await readAll(group.shuffle(batches, hash(['a'], count)));
  assert.equal(await total(rows), sum(all.map(({numRows}) => numRows)));
  seconds.push((performance.now() - start) / 1000);
  delay.enable();
}
const figures = {seconds, delay: await worst(delay.percentile(99) / 1e6), peakMemory: await worst(peakMemory())};
// Outside the clock: the values arrive, each on the rank of its partition.
let checksum = 0;
for await (const table of group.shuffle(batches, hash(['a'], count))) {
  assert.equal(table.partition % group.size, group.rank);
  checksum += read(table, (batch) => checksumOf([batch], 'd'));
}
assert.equal(await total(checksum), await total(checksumOf(batches, 'd')));
if (group.rank === 0) console.log(JSON.stringify(figures));
await group.close();
