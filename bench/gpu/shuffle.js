// shuffle.js BYTES PARTITIONS, as the ranks of a group, each of which shuffles BYTES of device tables. Without
// TEST_DEVICE=gpu they are on the emulator. Rank 0 prints the share of the bytes between ranks that went directly.
import {isEmulated, onDevice} from '../../test/support/helpers/device.js';
import assert from 'node:assert/strict';
import {Group, hash} from 'gpu-exchange';
import {randomInts, sum} from '../data.js';
import {gather} from '../ranks.js';

const [COLUMNS, BATCH_ROWS] = [8, 262_144];
const [bytes, count] = process.argv.slice(2).map(Number);
const group = await Group.join();
const total = async (value) => sum(await gather(group, value));
const length = Math.ceil(bytes / (4 * COLUMNS * BATCH_ROWS));
const tables = await Promise.all(Array.from({length}, () => onDevice(randomInts(COLUMNS, BATCH_ROWS))));

let rows = 0;
for await (const table of group.shuffle(tables, hash(['c0'], count))) {
  assert.equal(table.memory, 'device');
  rows += table.numRows;
  table.free();
}
assert.equal(await total(rows), group.size * length * BATCH_ROWS);

const others = group.node.stats().peers.filter(({transport}) => transport !== 'in-process');
const bytesThatWent = (path) => total(sum(others.map(({deviceBytes}) => deviceBytes?.[path] ?? 0)));
const [direct, staged] = [await bytesThatWent('direct'), await bytesThatWent('staged')];
if (group.rank === 0) console.log(JSON.stringify({share: direct / (direct + staged), direct, staged, isEmulated}));
await group.close();
