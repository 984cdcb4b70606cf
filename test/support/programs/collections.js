// Reads tables without freeing them, and prints what became of V8's flags, its collections and the memory.
import {constants, PerformanceObserver} from 'node:perf_hooks';
import {setImmediate} from 'node:timers/promises';
import {cachedDataVersionTag} from 'node:v8';
import {runInNewContext} from 'node:vm';
import {Group, hash} from 'gpu-exchange';
import {collectAll} from '../../../dist/internals.js';
import {idsOnly, MiB} from '../helpers/tables.js';
import {options, peakMemory} from './common.js';

// The tag is a hash of the flags.
const flags = cachedDataVersionTag();
let forced = 0;
const count = (entries) =>
  (forced += entries.filter(({detail}) => detail.flags & constants.NODE_PERFORMANCE_GC_FLAGS_FORCED).length);
const observer = new PerformanceObserver((list) => count(list.getEntries()));
observer.observe({entryTypes: ['gc']});

const group = await Group.join({memoryLimit: 32 * MiB});
const input = Array(options.mebibytes / 4).fill(idsOnly(4 * MiB));
let rows = 0;
for await (const table of group.shuffle(input, hash(['id'], options.partitions ?? 4), {bufferBytes: 16 * MiB}))
  rows += table.toArrow().numRows;
await group.close();
await setImmediate();
count(observer.takeRecords());
observer.disconnect();

// As before OUT_OF_MEMORY.
const forgotten = new WeakRef({});
await setImmediate();
await collectAll();
const report = {
  rows,
  forced,
  hasSameFlags: flags === cachedDataVersionTag(),
  exposesGc: runInNewContext('globalThis.gc') !== undefined,
  hasCollected: forgotten.deref() === undefined,
  peakMemory: peakMemory(),
};
console.log(JSON.stringify(report));
