import {tableFromArrays} from 'apache-arrow';
import test from 'ava';
import {hash} from 'gpu-exchange';
import {rendezvousFor} from '../support/helpers/group.js';
import {start} from '../support/helpers/processes.js';
import {MiB, placementsOf, sequence} from '../support/helpers/tables.js';

const SIZE = 4;
const MEMORY_LIMIT = 32 * MiB;
/** For the JavaScript heap, the links and the allocator's slack. */
const ALLOWANCE = 200 * MiB;
/** Left alone, V8 lets garbage grow by the size of the machine. This also makes a leak on the heap fatal. */
const ENV = {NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --max-old-space-size=96`};
// Every two even batches make 40,000 small tables, which take the time. The skewed ones bring the bytes.
const LOAD = {
  partitions: 10_000,
  keys: 200_000,
  hotKeys: 40,
  batches: 130,
  evenBatches: 2,
  bufferBytes: 8 * MiB,
};

test('10,000 partitions on 4 ranks get every row, in bounded memory', async (t) => {
  const {partitions, keys, hotKeys, batches, evenBatches, bufferBytes} = LOAD;
  const group = {size: SIZE, rendezvous: rendezvousFor(t), memoryLimit: MEMORY_LIMIT};
  const ranks = sequence(SIZE).map((rank) => start(t, 'many-partitions', {...LOAD, group: {...group, rank}}, ENV));
  const reports = await Promise.all(ranks.map((rank) => rank.next()));

  const allKeys = tableFromArrays({key: Int32Array.from(sequence(keys))});
  const placements = await placementsOf(allKeys, hash(['key'], partitions));
  t.is(new Set(placements).size, partitions);
  const rowsOf = (key) => SIZE * (evenBatches + (key < hotKeys ? ((batches - evenBatches) * keys) / hotKeys : 0));
  const expected = placements.map((partition, key) => [key, partition, rowsOf(key)]);
  const bound = MEMORY_LIMIT + bufferBytes + ALLOWANCE;

  reports.forEach(({wrong, seen, growth, cpuTime, stats}, rank) => {
    const received = `${stats.bytes >> 20} MiB in ${stats.tables} tables`;
    t.log(`rank ${rank}: ${received}, ${Math.round(cpuTime)} ms of CPU, grew by ${growth >> 20} MiB`);
    t.is(wrong, 0);
    const own = expected.filter(([, partition]) => partition % SIZE === rank);
    t.true(JSON.stringify(seen) === JSON.stringify(own), 'each key has its partition and all its rows');
    t.true(stats.peakBufferedBytes <= bufferBytes);
    t.true(growth < bound);
  });
  const moved = reports.reduce((bytes, {stats}) => bytes + stats.bytes, 0);
  t.true(moved / SIZE > 2 * bound, 'a rank could not have held its rows');
  t.deepEqual(await Promise.all(ranks.map((rank) => rank.exited)), Array(SIZE).fill(0));
});
