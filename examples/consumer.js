import {Communicator, ExchangeSource} from 'gpu-exchange';

const node = await Communicator.create();
const partition = Number(process.argv[2]);
for await (const table of new ExchangeSource(node, {address: 'ucx://127.0.0.1:7350', taskId: 'scan', partition})) {
  console.log(`partition ${partition}: ${table.toArrow().toArray()}`);
  table.free();
}
await node.close();
