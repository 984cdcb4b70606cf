import {randomFillSync} from 'node:crypto';
import {readFileSync} from 'node:fs';
import {tableFromArrays, tableFromIPC} from 'apache-arrow';

/** The batches of an Arrow file that bench/peers/make_data.py wrote, so that both sides get the same rows. */
export function loadBatches(path) {
  return tableFromIPC(readFileSync(path)).batches;
}

/** A batch of random Int32 columns, named c0, c1 and so on. */
export function randomInts(columns, rows) {
  const entries = Array.from({length: columns}, (_, i) => [`c${i}`, randomFillSync(new Int32Array(rows))]);
  return tableFromArrays(Object.fromEntries(entries)).batches[0];
}

/** The most bytes that this process has had resident. */
export const peakMemory = () => process.resourceUsage().maxRSS * 1024;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Of a column's values, whatever their order. */
export function checksumOf(batches, name) {
  let total = 0;
  for (const batch of batches)
    for (const value of batch.getChild(name).toArray()) total += Number(BigInt(value) & 0xffffn);
  return total;
}
