import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {NativeRun} from '../native/types.js';
import type {Body} from './body.js';
import type {Shape} from './shape.js';

/** The numbers in a run's index that describe one piece. Mirrors IndexRow in native/store/run.hpp. */
export enum Piece {
  /** Its place among the pieces that the run was made with. */
  Number,
  Partition,
  Rows,
  /** Which of the run's blocks it is in. */
  Block,
  Offset,
  Size,
  HeaderOffset,
  HeaderSize,
}

export const PIECE_WORDS = 8;

/** One kernel call's pieces, in the order of their buckets. Its owner must release the blocks, all in one memory. */
export interface Run {
  readonly shape: Shape;
  readonly blocks: readonly Block[];
  readonly index: Float64Array;
  /** Encoded; see native/store/headers.hpp. */
  readonly headers: Uint8Array;
}

export function runFromNative(shape: Shape, {blocks, index, headers}: NativeRun, device?: Device): Run {
  const own: Block[] = [];
  for (let at = 0; at < blocks.length; at += 2) own.push(new Block(blocks[at], blocks[at + 1], device));
  return {shape, blocks: own, index, headers};
}

/** Takes over `body`, which has one table. */
export function runOfOne(shape: Shape, {block, headers, rows}: Body, partition = 0): Run {
  const index = new Float64Array(PIECE_WORDS);
  index[Piece.Partition] = partition;
  index[Piece.Rows] = rows;
  index[Piece.Size] = block.byteLength;
  index[Piece.HeaderSize] = headers.length;
  return {shape, blocks: [block], index, headers};
}
