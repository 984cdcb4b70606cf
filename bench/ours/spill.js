// spill.js DIRECTORY BYTES PARTITIONS TASKS
// Writes everything under a 64 MiB limit, then reads the partitions one by one. Prints the seconds and the peak memory.
import {makeVector, Table} from 'apache-arrow';
import {Communicator, ExchangeClient, ExchangeServer, hash} from 'gpu-exchange';
import {peakMemory} from '../data.js';
import {writeEach} from '../exchange.js';
import {readAll} from '../reading.js';

const MiB = 2 ** 20;
const [directory, ...numbers] = process.argv.slice(2);
const [bytes, partitions, tasks] = numbers.map(Number);
const ROWS = MiB / 8;
const column = () => makeVector(new BigInt64Array(Float64Array.from({length: ROWS}, Math.random).buffer));
const batch = new Table({a: column(), b: column(), c: column(), d: column()});
const batches = bytes / (4 * MiB);

const node = await Communicator.create();
const server = new ExchangeServer(node, {memoryLimit: 64 * MiB, spill: {directory}});
const sources = Array.from({length: tasks}, (_, i) => ({address: node.address, taskId: `task ${i}`}));

const start = performance.now();
for (const {taskId} of sources) {
  const output = server.createOutput({taskId, partitioning: hash(['a'], partitions)});
  await writeEach(output, Array(batches / tasks).fill(batch));
}
const written = performance.now();
let rows = 0;
for (let partition = 0; partition < partitions; partition++) {
  rows += await readAll(new ExchangeClient(node, {partition, sources, bufferBytes: 16 * MiB}));
}
if (rows !== batches * ROWS) throw new Error(`${rows} rows arrived`);
const seconds = {write: (written - start) / 1000, read: (performance.now() - written) / 1000};
console.log(JSON.stringify({...seconds, peakMemory: peakMemory()}));
await node.close();
