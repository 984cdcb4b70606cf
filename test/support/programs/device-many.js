// Compares the device with the CPU for the most partitions that there can be, and for many rows.
import {Caller, contentsOf} from '../helpers/device.js';
import assert from 'node:assert/strict';
import {concat, hash, partition} from 'gpu-exchange';
import {numbered, sequence} from '../helpers/tables.js';

for (const [rows, count] of [
  [20_000, 65_536],
  [270_000, 3],
]) {
  const table = numbered(rows);
  const [actual, expected] = await Promise.all(
    [new Caller().table(table), table].map((input) => partition(input, hash(['id'], count))),
  );
  const sizesOf = (pieces) => pieces.map(({numRows, byteLength}) => [numRows, byteLength]);
  assert.deepEqual(sizesOf(actual), sizesOf(expected));
  const filled = (pieces) => concat(pieces.filter(({numRows}) => numRows > 0));
  assert.deepEqual(await contentsOf(await filled(actual)), await contentsOf(await filled(expected)));
  for (const p of [...sequence(Math.min(count, 50)), count - 1])
    assert.deepEqual(await contentsOf(actual[p]), await contentsOf(expected[p]));
  console.log(count, 'equal');
}
