import {Merge, SORTED_BYTES, type SortedSource} from '../partition/merge.js';
import {bindOrder, type Order} from '../partition/sort-keys.js';
import {pack} from '../table/kernel.js';
import {overheadBytes, type Packed, releaseAll} from '../table/packed.js';
import {packedSlice} from '../table/slice.js';
import {ignore} from '../util/async.js';
import {MiB} from '../util/sizes.js';
import type {Spool} from './spool.js';

/** What the kernel needs for each row that it sorts. */
const ROW_SCRATCH_BYTES = 32;

/** Sorts tables on the host in about `memory` bytes. What does not fit goes into sorted spools, which are then merged. */
export class ExternalSort {
  /** Sorted spools by how often they have been merged. Each level has fewer than can be merged at once. */
  readonly #levels: Spool[][] = [];
  readonly #spools = new Set<Spool>();
  readonly #fanIn: number;
  #held: Packed[] = [];

  constructor(
    private readonly order: Order,
    private readonly memory: number,
    private readonly newSpool: () => Spool,
  ) {
    this.#fanIn = Math.min(Math.max(Math.floor(memory / SORTED_BYTES), 4), 64);
  }

  /** Takes over the tables of `input`, which have one shape. The caller takes over those that are yielded. */
  async *sort(input: AsyncIterable<Packed>): AsyncGenerator<Packed, void> {
    try {
      let cost = 0;
      for await (const table of input) {
        this.#held.push(table);
        cost += 2 * table.block.byteLength + overheadBytes(table.shape) + table.rows * ROW_SCRATCH_BYTES;
        if (cost < Math.min(this.memory, 1024 * MiB)) continue;
        await this.#addSpool(this.#sortHeld(), 0);
        cost = 0;
      }
      if (this.#levels.length === 0) return yield* this.#sortHeld();

      await this.#addSpool(this.#sortHeld(), 0);
      const spools = this.#levels.flat();
      // The smallest first, and no more of them than it takes.
      while (spools.length > this.#fanIn) {
        const count = Math.min(this.#fanIn, spools.length - this.#fanIn + 1);
        spools.push(await this.#spool(this.#merge(spools.splice(0, count))));
      }
      yield* this.#merge(spools);
    } finally {
      releaseAll(this.#held.splice(0));
      this.stop();
    }
  }

  /** Drops the spools, so that `sort()` throws if it is waiting on one. */
  stop(): void {
    for (const spool of this.#spools) spool.close();
  }

  async *#sortHeld(): AsyncGenerator<Packed, void> {
    const unsorted = this.#held;
    if (unsorted.length === 0) return;
    const {shape} = unsorted[0];
    const options = {order: bindOrder(this.order, shape), pieceBytes: SORTED_BYTES};
    this.#held = (await pack(shape, unsorted.map(packedSlice), options)).pieces;
    releaseAll(unsorted);
    for (let piece; (piece = this.#held.shift());) yield piece;
  }

  async #addSpool(tables: AsyncIterable<Packed>, level: number): Promise<void> {
    const spools = (this.#levels[level] ??= []);
    if (spools.push(await this.#spool(tables)) === this.#fanIn)
      await this.#addSpool(this.#merge(spools.splice(0)), level + 1);
  }

  async #spool(tables: AsyncIterable<Packed>): Promise<Spool> {
    const spool = this.newSpool();
    this.#spools.add(spool);
    for await (const table of tables) await spool.add(packedSlice(table)).finally(() => table.block.release());
    await spool.end();
    return spool;
  }

  async *#merge(spools: readonly Spool[]): AsyncGenerator<Packed, void> {
    const sources = spools.map((spool) => new SpoolSource(spool));
    try {
      yield* new Merge(sources, this.order).tables();
      for (const spool of spools) this.#spools.delete(spool);
    } finally {
      for (const source of sources) source.close();
    }
  }
}

class SpoolSource implements SortedSource {
  readonly label = 'a sorted spool';
  readonly isTrusted = true;
  readonly use = ignore;
  head: Packed | undefined;
  isDone = false;

  constructor(private readonly spool: Spool) {}

  async wait(): Promise<void> {
    const table = await this.spool.next();
    if (this.isDone) return table?.block.release();
    this.head = table;
    this.isDone = !table;
  }

  /** Also drops a table that is still being read. */
  close(): void {
    this.isDone = true;
    this.next();
  }

  next(): void {
    this.head?.block.release();
    this.head = undefined;
  }
}
