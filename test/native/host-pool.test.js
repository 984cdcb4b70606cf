// The pool of host memory, which has this process to itself.
import test from 'ava';
import {addon} from '../../dist/internals.js';
import {MiB, sequence} from '../support/helpers/tables.js';

test('larger blocks stand in for smaller ones, until they waste 16 MiB together', (t) => {
  const native = addon();
  const allocate = (count, bytes) => sequence(count).map(() => native.allocate(bytes));
  const release = (blocks) => blocks.forEach((block) => native.release(block));
  // The second round finds the waste of the first forgotten.
  for (let round = 0; round < 2; round++) {
    release(allocate(16, 8 * MiB));
    const blocks = allocate(5, 4 * MiB);
    t.is(native.poolUsage().inUse, 4 * 8 * MiB + 4 * MiB);
    release(blocks);
    t.is(native.poolUsage().inUse, 0);
  }
});
