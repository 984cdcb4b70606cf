import type {Block} from '../native/block.js';
import type {TableWords} from '../table/outcome.js';
import {type Packed, releaseAll} from '../table/packed.js';

/** Tables that came together, and wait to be taken in order. */
export interface Arrival {
  readonly remaining: number;
  /** The caller takes over the table. */
  take(): Packed;
  /** Drops the tables that remain. To be called once, also if none does. */
  release(): void;
  /** Leaves the memory to the garbage collector, in case the reader forgets it. */
  expose(): void;
}

/** The tables of a body, each of which becomes an object only when it is taken. Takes over the block. */
export class BodyArrival implements Arrival {
  #next = 0;
  #offset = 0;
  #block: Block | undefined;

  constructor(
    block: Block,
    private readonly words: TableWords,
    private readonly labels: {partition: number | undefined; appMetadata?: readonly (Uint8Array | undefined)[]},
    private readonly onRelease: () => void,
  ) {
    this.#block = block;
  }

  get remaining(): number {
    return this.words.count - this.#next;
  }

  take(): Packed {
    const [whole, index] = [this.#block as Block, this.#next];
    const bytes = this.words.bytesOf(index);
    const isWhole = this.words.count === 1 && bytes === whole.byteLength;
    const table = this.words.table(index, isWhole ? whole : whole.slice(this.#offset, bytes), this.labels.partition);
    if (isWhole) this.#block = undefined;
    this.#next++;
    this.#offset += bytes;
    const appMetadata = this.labels.appMetadata?.[index];
    return appMetadata ? {...table, appMetadata} : table;
  }

  release(): void {
    this.#block?.release();
    this.onRelease();
  }

  expose(): void {
    this.#block?.expose();
  }
}

/** Takes over `tables`. */
export function arrivalOf(tables: Packed[], onRelease: () => void): Arrival {
  return {
    get remaining() {
      return tables.length;
    },
    take: () => tables.shift() as Packed,
    release() {
      releaseAll(tables.splice(0));
      onRelease();
    },
    expose: () => tables.forEach(({block}) => block.expose()),
  };
}
