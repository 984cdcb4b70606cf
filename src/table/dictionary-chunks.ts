import type {Dictionary} from 'apache-arrow';
import {partitionPoint} from '../util/search.js';
import {bytesOf} from '../util/sizes.js';
import type {Column} from './columns.js';
import type {LayoutNode} from './layout.js';

/** Fewer chunks, or values, cost little to describe to a kernel, which then skips the values that are not used. */
const LEAST = {chunks: 16, values: 4096, valuesPerRow: 4};

/** A dictionary's values, which may have grown by a chunk for each of thousands of batches. */
export class DictionaryChunks<Chunk extends {readonly length: number}> {
  readonly #chunks: Chunk[] = [];
  /** The index of each chunk's first value, and then the count of values. */
  readonly #starts = [0];

  constructor(
    chunks: Iterable<Chunk>,
    private readonly toColumn: (chunk: Chunk) => Column,
  ) {
    for (const chunk of chunks) this.add(chunk);
  }

  add(chunk: Chunk): void {
    this.#starts.push(this.#values + chunk.length);
    this.#chunks.push(chunk);
  }

  get #values(): number {
    return this.#starts[this.#chunks.length];
  }

  /** `indices` with its dictionary. With `trims`, chunks that it does not use may be left out, at the cost of its rows. */
  attachTo(indices: Column, node: LayoutNode, trims: boolean): Column {
    const {length, slots} = indices;
    const isLarge = this.#values >= Math.max(LEAST.values, length * LEAST.valuesPerRow);
    // Indices that are malformed are left for the kernel to refuse.
    const isReadable = length >= 0 && ArrayBuffer.isView(slots) && slots.byteLength >= length * node.width;
    if (!trims || node.ordered || !isLarge || this.#chunks.length < LEAST.chunks || !isReadable)
      return {...indices, children: this.#chunks.map(this.toColumn)};

    const {ArrayType} = (node.type as Dictionary).indices;
    const codes = new ArrayType(new Uint8Array(bytesOf(slots).subarray(0, length * node.width)).buffer);
    const chunkOfRow = Array.from(codes as ArrayLike<number | bigint>, (code) => this.#chunkOf(Number(code)));
    const used = [...new Set(chunkOfRow)].filter((chunk) => chunk >= 0).sort((a, b) => a - b);
    const shifts = new Map<number, number>();
    let start = 0;
    for (const chunk of used) {
      shifts.set(chunk, this.#starts[chunk] - start);
      start += this.#chunks[chunk].length;
    }
    chunkOfRow.forEach((chunk, row) => {
      const code = Number(codes[row]) - (shifts.get(chunk) ?? 0);
      (codes as {[row: number]: number | bigint})[row] = node.width === 8 ? BigInt(code) : code;
    });
    return {...indices, slots: codes, children: used.map((chunk) => this.toColumn(this.#chunks[chunk]))};
  }

  /** -1 for an index that is outside the dictionary, and stays outside any part of it. */
  #chunkOf(index: number): number {
    if (index < 0 || index >= this.#values) return -1;
    return partitionPoint(this.#chunks.length, (chunk) => this.#starts[chunk + 1] <= index);
  }
}
