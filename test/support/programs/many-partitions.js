// A rank that shuffles consecutive ids into many partitions, and checks each row that it gets.
import {tableFromArrays} from 'apache-arrow';
import {Group, hash} from 'gpu-exchange';
import {options, peakMemory, report} from './common.js';

const {partitions, keys, hotKeys, batches, evenBatches, bufferBytes} = options;
const group = await Group.join(options.group);
const rowsPerRank = batches * keys;
/** A batch has a row for every key; after the even ones, as many rows for a few hot keys. */
const keyOf = (id) => id % (id % rowsPerRank < evenBatches * keys ? keys : hotKeys);

function* input() {
  const [id, key, twice] = [new Float64Array(keys), new Int32Array(keys), new Float64Array(keys)];
  const table = tableFromArrays({id, key, twice});
  for (let next = group.rank * rowsPerRank, batch = 0; batch < batches; batch++) {
    for (let row = 0; row < keys; row++, next++) {
      id[row] = next;
      key[row] = keyOf(next);
      twice[row] = 2 * next;
    }
    yield table;
  }
}

const rowsOfKey = new Uint32Array(keys);
const partitionOfKey = new Int32Array(keys).fill(-1);
// One sender's rows reach a partition in order, so an id that is not above the last is repeated or out of order.
const lastIds = new Float64Array(partitions * group.size).fill(-1);
let wrong = 0;

function check(partition, ids, rowKeys, doubles) {
  for (let row = 0; row < ids.length; row++) {
    const id = ids[row];
    const key = rowKeys[row];
    const lane = partition * group.size + Math.floor(id / rowsPerRank);
    if (rowsOfKey[key]++ === 0) partitionOfKey[key] = partition;
    if (key !== keyOf(id) || doubles[row] !== 2 * id) wrong++;
    else if (!(id > lastIds[lane]) || partitionOfKey[key] !== partition) wrong++;
    lastIds[lane] = id;
  }
}

const [before, cpu] = [peakMemory(), process.cpuUsage()];
const stream = group.shuffle(input(), hash(['key'], partitions), {bufferBytes});
for await (const table of stream) {
  check(table.partition, ...table.toArrow().data.children.map(({values}) => values.subarray(0, table.numRows)));
  table.dispose();
}
await group.close();
const growth = peakMemory() - before;
const {user, system} = process.cpuUsage(cpu);
const seen = [...rowsOfKey.keys()].filter((key) => rowsOfKey[key] > 0);
await report({
  wrong,
  growth,
  cpuTime: (user + system) / 1000,
  stats: stream.stats(),
  seen: seen.map((key) => [key, partitionOfKey[key], rowsOfKey[key]]),
});
