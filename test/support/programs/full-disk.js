// Writes more than the folder can take, beside a task that has ended, and prints what became of both.
import {Communicator, ExchangeServer, ExchangeSource, single} from 'gpu-exchange';
import {countIds, spillFiles} from '../helpers/spill.js';
import {until, writeAll} from '../helpers/exchange.js';
import {idsOnly, MiB} from '../helpers/tables.js';

const directory = process.argv[2];
const node = await Communicator.create();
const server = new ExchangeServer(node, {memoryLimit: 2 * MiB, spill: {directory}});
const output = (taskId) => server.createOutput({taskId, partitioning: single()});

await writeAll(output('earlier'), idsOnly(1.5 * MiB));
const {code, message} = await output('task')
  .write(idsOnly(32 * MiB))
  .catch((error) => error);
const rows = await countIds(new ExchangeSource(node, {address: node.address, taskId: 'earlier', partition: 0}));
await until(() => spillFiles(directory).length === 0);
await node.close();
console.log(JSON.stringify({code, message, rows}));
