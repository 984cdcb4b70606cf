// latency.js send|receive|first [ADDRESS]. The receiver prints how many milliseconds lone small batches took to reach it;
// "first" prints those from before the imports until a table has been through an exchange.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {setTimeout} from 'node:timers/promises';
import {read} from '../reading.js';

const BATCHES = 100;
const start = performance.now();
const {tableFromArrays} = await import('apache-arrow');
const {Communicator, ExchangeServer, ExchangeSource, hash} = await import('gpu-exchange');
const [role, address] = process.argv.slice(2);
const now = () => Number(process.hrtime.bigint()) / 1e6;
const node = await Communicator.create();
const createOutput = () => new ExchangeServer(node).createOutput({taskId: 'task', partitioning: hash(['time'], 1)});
const source = (address) => new ExchangeSource(node, {address, taskId: 'task', partition: 0});

if (role === 'send') {
  const output = createOutput();
  console.log(node.address);
  while (node.stats().peers.length === 0) await setTimeout(10);
  for (let i = 0; i < BATCHES; i++) {
    await setTimeout(15);
    await output.write(tableFromArrays({time: [now()]}));
  }
  await output.end();
  await once(process.stdin.resume(), 'end');
} else if (role === 'receive') {
  const times = [];
  for await (const table of source(address)) {
    times.push(...read(table, (batch) => Array.from(batch.getChild('time'), (sent) => now() - sent)));
  }
  assert.equal(times.length, BATCHES);
  console.log(JSON.stringify(times));
} else {
  const output = createOutput();
  await output.write(tableFromArrays({time: [0]}));
  await output.end();
  for await (const table of source(node.address)) {
    assert.equal(read(table), 1);
    console.log(performance.now() - start);
  }
}
await node.close();
