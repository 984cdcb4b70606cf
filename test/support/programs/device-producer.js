// Serves each of `tasks` with `tables` MiB of consecutive ids, from device memory of its own unless `onHost`.
import {Caller, cuda} from '../helpers/device.js';
import {once} from 'node:events';
import {Communicator, ExchangeServer, roundRobin} from 'gpu-exchange';
import {idsOnly, MiB} from '../helpers/tables.js';
import {describe, options, report} from './common.js';

const {tasks = ['task'], tables = 1, partitions = 1, onHost = false, end = true} = options;
const node = await Communicator.create(options.node);
const server = new ExchangeServer(node, {memoryLimit: 8 * MiB, ...options.server});
const caller = onHost ? undefined : new Caller();
await report(node.address);

let nextId = 0;
const outputs = tasks.map((taskId) => server.createOutput({taskId, partitioning: roundRobin(partitions)}));
process.on('message', (order) => order === 'fault' && cuda.fault(0));
// The reader comes first, so that each table is asked for as soon as it is announced.
await once(process, 'message');
for (const output of outputs) {
  for (let i = 0; i < tables; i++, nextId += MiB / 4) {
    const table = idsOnly(MiB, nextId);
    await output.write(caller?.table(table) ?? table);
  }
  if (end) await output.end();
}

const error = await Promise.all(outputs.map((output) => output.delivered())).then(() => undefined, describe);
await report({error, peers: node.stats().peers});
await node.close();
process.disconnect();
