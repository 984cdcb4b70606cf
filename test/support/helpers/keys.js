import * as arrow from 'apache-arrow';
import {hash} from 'gpu-exchange';
import {placementsOf} from './tables.js';

/** A vector of a fixed-width type from raw integers (or null), so that no JavaScript number rounds or rewrites them. */
export function rawVector(type, width, values) {
  const bytes = new Uint8Array(values.length * width);
  values.forEach((value, row) => {
    for (let i = 0; i < width; i++)
      bytes[row * width + i] = Number(((value === null ? 0x5an : BigInt(value)) >> BigInt(i * 8)) & 0xffn);
  });
  const nullBitmap = arrow.util.packBools(values.map((value) => value !== null));
  return new arrow.Vector([
    arrow.makeData({type, length: values.length, nullBitmap, data: new type.ArrayType(bytes.buffer)}),
  ]);
}

/** They share no factor, and their product exceeds 2^32, so a key's partitions under them fix its whole hash. */
export const COUNTS = [7, 11, 13, 16, 17, 19, 23, 45];

export function remaindersOf(table, options) {
  return Promise.all(COUNTS.map((count) => placementsOf(table, hash(table.schema.names, count, options))));
}

export const expectedRemainders = (hashes) =>
  COUNTS.map((count) => hashes.map((value) => ((value % count) + count) % count));
