import type {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {Shape} from './shape.js';

/** A table in one block, which its owner must release. See native/rows/packed.hpp for the header. */
export interface Packed {
  readonly shape: Shape;
  readonly header: Float64Array;
  readonly block: Block;
  readonly rows: number;
  readonly partition: number;
  /** Only between a call's stream and the PackedTable that it yields. */
  readonly appMetadata?: Uint8Array;
}

/** The `partition` of a call's message. */
export const NO_PARTITION = -1;

export const NODE_WORDS = 8;

export interface Region {
  offset: number;
  size: number;
}

export interface NodeHeader {
  length: number;
  nullCount: number;
  validity: Region;
  slots: Region;
  data: Region;
}

export function nodeHeader(header: Float64Array, node: number): NodeHeader {
  const at = node * NODE_WORDS;
  return {
    length: header[at],
    nullCount: header[at + 1],
    validity: {offset: header[at + 2], size: header[at + 3]},
    slots: {offset: header[at + 4], size: header[at + 5]},
    data: {offset: header[at + 6], size: header[at + 7]},
  };
}

/** Buffers start at multiples of 64 bytes, or of 16 in a table that is wide and short. */
export function alignmentOf(header: Float64Array): number {
  const isOffset = (word: number): boolean => word % 2 === 0 && word % NODE_WORDS > 0;
  return header.every((value, word) => !isOffset(word) || value % 64 === 0) ? 64 : 16;
}

/** What a table costs as an object. Budgets count it, so that tiny or column-less tables are bounded too. */
export function overheadBytes(shape: Shape): number {
  return 512 + shape.nodes.length * NODE_WORDS * Float64Array.BYTES_PER_ELEMENT;
}

export function sharePacked(packed: Packed, partition = packed.partition): Packed {
  return {...packed, block: packed.block.share(), partition};
}

/** Trades `packed` for the same table on `device`, or on the host. */
export async function movePacked(packed: Packed, device: Device | undefined): Promise<Packed> {
  return {...packed, block: await packed.block.into(device)};
}

export function releaseAll(tables: Iterable<Packed>): void {
  for (const {block} of tables) block.release();
}
