// transfer.js send|receive PATH REPEATS PASSES shm|network|packed [ADDRESS]
// The sender prints its address and serves until its input closes.
// The receiver prints the seconds of each pass, and its peak memory.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {Communicator, ExchangeServer, ExchangeSource, PackedTable, single} from 'gpu-exchange';
import {loadBatches, peakMemory} from '../data.js';
import {readToLast} from '../reading.js';

const [role, path, repeats, passes, variant, address] = process.argv.slice(2);
const batches = loadBatches(path);
const node = await Communicator.create({transport: variant === 'packed' ? 'shm' : variant});

if (role === 'send') {
  const server = new ExchangeServer(node);
  const input = variant === 'packed' ? await Promise.all(batches.map(PackedTable.from)) : batches;
  console.log(node.address);
  for (let pass = 0; pass < passes; pass++) {
    const output = server.createOutput({taskId: `pass ${pass}`, partitioning: single()});
    // Nothing is packed until the reader has started its clock, which it shows by reading this empty task.
    const start = server.createOutput({taskId: `start ${pass}`, partitioning: single()});
    await start.end();
    await start.delivered();
    for (let i = 0; i < repeats; i++) for (const batch of input) await output.write(batch);
    await output.end();
    await output.delivered();
  }
  await once(process.stdin.resume(), 'end');
} else {
  const read = (taskId) => new ExchangeSource(node, {address, taskId, partition: 0});
  const rows = repeats * batches.length * batches[0].numRows;
  const seconds = [];
  for (let pass = 0; pass < passes; pass++) {
    const start = performance.now();
    await read(`start ${pass}`).schema();
    const seen = await readToLast(read(`pass ${pass}`), rows);
    seconds.push((performance.now() - start) / 1000);
    assert.equal(seen, `${rows} ${batches.at(-1).at(-1).d}`);
  }
  console.log(JSON.stringify({seconds, peakMemory: peakMemory()}));
}
await node.close();
