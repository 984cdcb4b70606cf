// Serves one device table over and over, first to warm up and then to be timed.
import {onDevice} from '../../test/support/helpers/device.js';
import {Communicator, ExchangeServer, single} from 'gpu-exchange';
import {writeAll} from '../../test/support/helpers/exchange.js';
import {idsOnly} from '../../test/support/helpers/tables.js';

const [tableBytes, tables] = process.argv.slice(2).map(Number);
const table = await onDevice(idsOnly(tableBytes));
const node = await Communicator.create({transport: 'shm'});
const server = new ExchangeServer(node, {memoryLimit: 8 * tableBytes});
process.send(node.address);
for (const taskId of ['warm-up', 'timed']) {
  const output = server.createOutput({taskId, partitioning: single()});
  await writeAll(output, Array(tables).fill(table));
  await output.delivered();
}
await node.close();
process.disconnect();
