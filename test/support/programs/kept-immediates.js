// Keeps every Immediate, as the stack of an error may keep some, and prints the bytes that forgotten tables still hold.
import {createHook} from 'node:async_hooks';
import {partition, single} from 'gpu-exchange';
import {addon, collectAll} from '../../../dist/internals.js';
import {idsOnly, MiB} from '../helpers/tables.js';

const immediates = [];
createHook({init: (id, type, trigger, resource) => type === 'Immediate' && immediates.push(resource)}).enable();

async function forgetTables() {
  const input = idsOnly(4 * MiB);
  for (let i = 0; i < 8; i++) await partition(input, single());
}
await forgetTables();
const turns = immediates.length;
await collectAll();
console.log(JSON.stringify({hasYielded: turns > 0, inUse: addon().poolUsage().inUse}));
