import {addon} from '../native/addon.js';
import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import {KiB} from '../util/sizes.js';
import {NODE_WORDS, type Packed} from './packed.js';
import type {Shape} from './shape.js';

/** Words beyond this size are worth a call to free. Their promise has often grown old, and keeps them from a minor collection. */
const FREED_FROM = 64 * KiB;

/** What the kernel has made: pieces by partition, and in order within each, which the caller must release. */
export class Outcome {
  /** Of the last slice, which `budgetBytes` may cut short. */
  readonly rowsTaken: number;
  readonly #stride: number;
  #pieces: Packed[] | undefined;

  /** See toWords() in native/addon/kernels.cpp. */
  constructor(
    private readonly shape: Shape,
    private readonly words: Float64Array,
    private readonly device?: Device,
  ) {
    this.rowsTaken = words[0];
    this.#stride = 3 + shape.nodes.length * NODE_WORDS;
  }

  get pieces(): Packed[] {
    if (this.#pieces) return this.#pieces;
    if (this.words.length === 1 + this.#stride) return (this.#pieces = [this.#pieceAt(1, 'subarray')]);
    const pieces: Packed[] = [];
    // Copies of the headers, or one piece that waits would keep those of all the others.
    for (let at = 1; at < this.words.length; at += this.#stride) pieces.push(this.#pieceAt(at, 'slice'));
    return (this.#pieces = pieces);
  }

  /** In place of `pieces`, so that thousands are never objects at once. A header is valid only during its call. */
  handOver(take: (piece: Packed) => void): void {
    if (this.#pieces) return this.#pieces.forEach(take);
    for (let at = 1; at < this.words.length; at += this.#stride) take(this.#pieceAt(at, 'subarray'));
    if (this.words.byteLength >= FREED_FROM) addon().detach(this.words.buffer);
  }

  #pieceAt(at: number, cut: 'slice' | 'subarray'): Packed {
    const {shape, words, device} = this;
    const header = words[cut](at + 3, at + this.#stride);
    return {
      shape,
      header,
      block: new Block(words[at + 1], words[at + 2], device),
      rows: header[0],
      partition: words[at],
    };
  }
}
