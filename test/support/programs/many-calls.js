// Makes calls of several kinds with long ids, and prints how much each kind leaves on the heap, in ids for each call.
import {randomBytes} from 'node:crypto';
import {Group, RpcClient, RpcServer} from 'gpu-exchange';
import {collect, numbered} from '../helpers/tables.js';
import {options} from './common.js';

const [CALLS, ID_BYTES] = [60, 200_000];
const [a, b] = await Promise.all([0, 1].map((rank) => Group.join({...options, rank, size: 2})));
new RpcServer(a.node, {doAction: (_, body) => body});
const table = numbered(2);
const signal = AbortSignal.abort();

const KINDS = {
  succeeding: (id) => [a, b].map((group) => group.allGather(table, {id})),
  failing: (id) => [a, b].map((group) => group.sort(table, ['id'], {id, signal})),
  differing: (id) => [a.sort(table, ['id'], {id}), b.allGather(table, {id})],
  deserted: (id) => [a.allGather(table, {id})],
};

async function heapAfter(count, call) {
  for (let i = 0; i < count; i++)
    await Promise.allSettled(call(randomBytes(ID_BYTES / 2).toString('hex')).map(collect));
  await Promise.allSettled([a, b].map((group) => group.barrier()));
  // A barrier that fails at once does not wait for what a rank has sent to itself.
  await new RpcClient(a.node, a.node.address).doAction('', new Uint8Array());
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

const kept = {};
for (const [kind, call] of Object.entries(KINDS)) {
  if (kind === 'deserted') await b.close();
  const before = await heapAfter(5, call);
  kept[kind] = ((await heapAfter(CALLS, call)) - before) / CALLS / ID_BYTES;
}
await a.close();
console.log(JSON.stringify(kept));
