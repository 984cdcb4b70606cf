// Writes rows that nobody reads. Prints what stays on the JavaScript heap for them.
import {setImmediate} from 'node:timers/promises';
import {Communicator, ExchangeServer, roundRobin} from 'gpu-exchange';
import {idsOnly} from '../helpers/tables.js';
import {options} from './common.js';

const {writes, memoryLimit} = options;
const node = await Communicator.create();
const server = new ExchangeServer(node, {memoryLimit});
async function heap() {
  await setImmediate();
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

async function write(taskId, partitions) {
  const output = server.createOutput({taskId, partitioning: roundRobin(partitions)});
  for (let i = 0; i < writes; i++) await output.write(idsOnly(partitions * 1024));
  await output.end();
  return output;
}

// So that the code has been compiled.
await write('first', 100);
const before = await heap();
const output = await write('second', options.partitions);
const heapBytes = (await heap()) - before;
const {tables, spilledBytes} = output.stats();
console.log(JSON.stringify({heapBytes, tables, spilledBytes}));
await node.close({timeout: 0});
