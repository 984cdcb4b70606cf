import {readFileSync} from 'node:fs';
import {ExchangeSource} from 'gpu-exchange';
import {nodeFor} from './exchange.js';
import {Party} from './party.js';
import {descriptorsOf, segmentsOf} from './resources.js';
import {KiB, MiB} from './tables.js';

/** What one more peer costs a producer, on average over `count`, once it has sent that peer many small tables. */
export async function costOfPeer(t, options, count) {
  const producer = await Party.open(t, options, {env: {GPU_EXCHANGE_ARENA: 'off'}});
  const field = (name) => RegExp(`${name}:\\s*(\\d+)`).exec(readFileSync(`/proc/${producer.pid}/status`))[1] * KiB;
  const totals = [];
  let linking = 0;
  for (let peer = 0; peer <= count; peer++) {
    const [node, taskId] = [await nodeFor(t, options), String(peer)];
    const serving = producer.ask('serve', {taskId, tables: 32, rows: 8 * KiB});
    const started = performance.now();
    const source = new ExchangeSource(node, {address: producer.address, taskId, partition: 0});
    await source.schema();
    linking += performance.now() - started;
    for await (const table of source) table.free();
    await serving;
    const {resident} = await producer.ask('memory');
    const [descriptors, segments] = [descriptorsOf(producer.pid).length, segmentsOf(producer.pid)];
    totals.push({resident: resident / MiB, pinned: field('VmPin') / MiB, descriptors, segments, linking});
  }
  const cost = Object.keys(totals[0]).map((name) => [name, (totals[count][name] - totals[0][name]) / count]);
  t.log(`each peer, in MiB and ms: ${cost.map(([name, amount]) => `${name} ${amount.toFixed(1)}`).join(', ')}`);
  return Object.fromEntries(cost);
}
