import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import {NODE_WORDS, type Packed} from './packed.js';
import type {Shape} from './shape.js';

/** What the kernel has made: pieces by partition, and in order within each, which the caller must release. */
export interface Outcome {
  readonly pieces: Packed[];
  /** Of the last slice, which `budgetBytes` may cut short. */
  readonly rowsTaken: number;
}

/** The tables that the addon has described in numbers; see native/addon/tables.hpp. */
export class TableWords {
  readonly #stride: number;

  constructor(
    private readonly shape: Shape,
    private readonly words: Float64Array,
  ) {
    this.#stride = 3 + shape.nodes.length * NODE_WORDS;
  }

  get count(): number {
    return (this.words.length - 1) / this.#stride;
  }

  blockOf(table: number): number {
    return this.words[table * this.#stride + 2];
  }

  bytesOf(table: number): number {
    return this.words[table * this.#stride + 3];
  }

  rowsOf(table: number): number {
    return this.words[table * this.#stride + 4];
  }

  /** Takes over `block`. The header is a view, so one table that is kept keeps the headers of them all. */
  table(table: number, block: Block, partition = this.words[table * this.#stride + 1]): Packed {
    const at = table * this.#stride + 1;
    const header = this.words.subarray(at + 3, at + this.#stride);
    return {shape: this.shape, header, block, rows: header[0], partition};
  }
}

export function outcomeOf(shape: Shape, words: Float64Array, device?: Device): Outcome {
  const made = new TableWords(shape, words);
  const pieces: Packed[] = [];
  for (let i = 0; i < made.count; i++) pieces.push(made.table(i, new Block(made.blockOf(i), made.bytesOf(i), device)));
  return {pieces, rowsTaken: words[0]};
}
