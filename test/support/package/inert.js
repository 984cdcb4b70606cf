// Importing the package loads no native code, starts no thread and opens no port.
import assert from 'node:assert/strict';
import {readdirSync, readFileSync, readlinkSync} from 'node:fs';
import {readFile} from 'node:fs/promises';

const isSocket = (fd) => {
  try {
    return readlinkSync(`/proc/self/fd/${fd}`).startsWith('socket:');
  } catch {
    // That of the listing itself.
    return false;
  }
};
const census = () => [readdirSync('/proc/self/task').length, readdirSync('/proc/self/fd').filter(isSocket).length];

// Node starts its own pool with the first file that it reads.
await readFile(new URL(import.meta.url));
const before = census();
await Promise.all(['gpu-exchange', 'gpu-exchange/cudf', 'gpu-exchange/c-data'].map((name) => import(name)));
assert.deepEqual(census(), before);
assert.doesNotMatch(readFileSync('/proc/self/maps', 'utf8'), /\.node$|libucp/m);
