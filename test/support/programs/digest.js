// Partitions the table in the file `source` in many ways, and prints which instructions the kernels use and a digest of
// the pieces. With `folder`, it also writes them there.
import {createHash} from 'node:crypto';
import {createWriteStream, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {pipeline} from 'node:stream/promises';
import {tableFromIPC} from 'apache-arrow';
import {hash, partition, toIPCStream} from 'gpu-exchange';
import {addon} from '../../../dist/internals.js';
import {options} from './common.js';

const {source, firstRow, folder} = options;
const table = tableFromIPC(readFileSync(source)).slice(firstRow);
const KEYS = [['row'], ['int64?'], ['code 3'], ['mixed?', 'int32']];

const digest = createHash('sha256');
for (const [i, count] of [1, 2, 7, 16, 17, 32, 33, 200, 1000].entries()) {
  const pieces = await partition(table, hash(KEYS[i % KEYS.length], count));
  for (const piece of pieces) digest.update(piece.toIPC());
  if (folder) await pipeline(toIPCStream(pieces), createWriteStream(join(folder, `pieces-${count}.arrows`)));
  for (const piece of pieces) piece.free();
}
console.log(JSON.stringify({simd: addon().simd, digest: digest.digest('hex')}));
