// Prints which instructions the kernel uses, and a digest of some partitioned tables.
import {createHash} from 'node:crypto';
import {hash, partition} from 'gpu-exchange';
import {addon} from '../../../dist/internals.js';
import {numbered} from '../helpers/tables.js';

const digest = createHash('sha256');
const table = numbered(70_001).slice(3);
for (const count of [2, 7, 16, 17, 1000]) {
  for (const keys of [['id'], ['name', 'id']])
    for (const piece of await partition(table, hash(keys, count))) digest.update(piece.toIPC());
}
console.log(addon().simd, digest.digest('hex'));
