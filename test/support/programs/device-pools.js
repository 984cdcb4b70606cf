// Runs into the pools' limits, which are 8 MiB each.
import {deviceUsage, onDevice} from '../helpers/device.js';
import {Communicator, ExchangeServer, ExchangeSource, partition, roundRobin, single} from 'gpu-exchange';
import {writeAll} from '../helpers/exchange.js';
import {collect, idsOnly, MiB} from '../helpers/tables.js';
import {describe, report} from './common.js';

const result = {};
const held = await onDevice(idsOnly(5 * MiB));
result.upload = await onDevice(idsOnly(4 * MiB)).catch(describe);
result.partition = await partition(held, roundRobin(2)).catch(describe);
held.dispose();
result.inUse = deviceUsage().inUse;

// Many times the limit, in tables that are forgotten only once they are old.
const recent = [];
for (let i = 0; i < 40; i++) {
  recent[i % 3] = await onDevice(idsOnly(MiB + i * 4096));
}
for (const table of recent) table.dispose();

const nodes = [await Communicator.create({transport: 'network'}), await Communicator.create({transport: 'network'})];
await writeAll(new ExchangeServer(nodes[0]).createOutput({taskId: 'task', partitioning: single()}), idsOnly(20 * MiB));
const source = new ExchangeSource(nodes[1], {
  address: nodes[0].address,
  taskId: 'task',
  partition: 0,
  memory: 'device',
});
result.reading = await collect(source).catch(describe);
await Promise.all(nodes.map((node) => node.close()));
await report(result);
process.disconnect();
