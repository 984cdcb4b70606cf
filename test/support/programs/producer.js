// Serves the task "task": `tables` MiB of consecutive ids. Reports its address, then how it went.
import {Communicator, ExchangeServer, roundRobin} from 'gpu-exchange';
import {idsOnly, MiB} from '../helpers/tables.js';
import {describe, options, peakMemory, report} from './common.js';

const {tables, reportFullAfter, partitions = 1, end = true, awaitDelivery = true} = options;
const node = await Communicator.create(options.node);
const server = new ExchangeServer(node, options.server);
const output = server.createOutput({taskId: 'task', partitioning: roundRobin(partitions)});
await report(node.address);

const table = idsOnly(MiB);
const ids = table.getChild('id').toArray();

let full;
for (let i = 0; i < tables; i++) {
  for (let row = 0; row < ids.length; row++) ids[row] = i * ids.length + row;
  await output.write(table);
  if (i > reportFullAfter && output.stats().bufferedBytes > 250 * MiB) full ??= report('full');
}
if (end) await output.end();
if (awaitDelivery) {
  const error = await output.delivered().catch(describe);
  await report({error, stats: output.stats(), peakMemory: peakMemory()});
}
await node.close();
// Nothing that is still queued gets a chance to leave.
process.exit(0);
