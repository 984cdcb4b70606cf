import type {Device} from '../native/device.js';
import type {MemoryLimit} from '../native/memory-limit.js';
import {Merge, type SortedSource} from '../partition/merge.js';
import {bindOrder, type Order} from '../partition/sort-keys.js';
import {sortedBytes, sortedTables} from '../partition/sorted-tables.js';
import {overheadBytes, type Packed, releaseAll, sharePacked} from '../table/packed.js';
import {packedSlice, type Slice, subSlice} from '../table/slice.js';
import {ignore} from '../util/async.js';
import {MiB} from '../util/sizes.js';
import type {Spool} from './spool.js';

/** What the kernel needs for each row that it sorts. */
const ROW_SCRATCH_BYTES = 32;
/** The range of what one call of the kernel may cost. Only a device's tables are large enough to be split for it. */
const CALL_BYTES = {leastWhenSplit: 4 * MiB, most: 1024 * MiB};

/** Sorts tables where they lie, in about `memory`. What does not fit goes into sorted spools, which are then merged. */
export class ExternalSort {
  /** Sorted spools by how often they have been merged. Each level has fewer than can be merged at once. */
  readonly #levels: Spool[][] = [];
  readonly #spools = new Set<Spool>();
  #held: Packed[] = [];
  /** The rows of the held tables that have yet to be sorted, and what that will cost. */
  #unsorted: Slice[] = [];
  #cost = 0;
  #device: Device | undefined;

  constructor(
    private readonly order: Order,
    private readonly memory: MemoryLimit,
    private readonly newSpool: () => Spool,
  ) {}

  get #room(): number {
    return this.memory.on(this.#device);
  }

  get #tableBytes(): number {
    return sortedBytes(this.#device, this.#room);
  }

  get #fanIn(): number {
    // On a device, the steps of the merge take about as much as its sources.
    const bytesEach = this.#device ? 2 * this.#tableBytes : this.#tableBytes;
    return Math.min(Math.max(Math.floor(this.#room / bytesEach), 4), 64);
  }

  /** Takes over the tables of `input`, which have one shape and one memory. The caller takes over those that are yielded. */
  async *sort(input: AsyncIterable<Packed>): AsyncGenerator<Packed, void> {
    try {
      for await (const table of input) await this.#add(table).finally(() => table.block.release());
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

  async #add(table: Packed): Promise<void> {
    const {block, shape, rows} = table;
    this.#device = block.device;
    const most = Math.min(this.#room, CALL_BYTES.most);
    // A device cuts up its result with one more copy.
    const cost = (block.device ? 3 : 2) * block.byteLength + overheadBytes(shape) + rows * ROW_SCRATCH_BYTES;
    const parts = block.device ? Math.ceil(cost / Math.max(most, CALL_BYTES.leastWhenSplit)) : 1;
    for (let done = 0; done < rows;) {
      const end = Math.min(done + Math.ceil(rows / parts), rows);
      const own = sharePacked(table);
      this.#held.push(own);
      this.#unsorted.push(subSlice(packedSlice(own), done, end));
      done = end;
      if ((this.#cost += cost / parts) >= most) await this.#addSpool(this.#sortHeld(), 0);
    }
  }

  async *#sortHeld(): AsyncGenerator<Packed, void> {
    const [unsorted, slices] = [this.#held, this.#unsorted.splice(0)];
    if (slices.length === 0) return;
    this.#cost = 0;
    this.#held = await sortedTables(slices, bindOrder(this.order, slices[0].shape), this.#tableBytes);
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
    for await (const table of tables) {
      await spool.add(packedSlice(table)).finally(() => table.block.release());
      // On a device the spool would join them into larger tables than a merge has room for.
      if (table.block.device) await spool.flush();
    }
    await spool.flush();
    return spool;
  }

  async *#merge(spools: readonly Spool[]): AsyncGenerator<Packed, void> {
    const sources = spools.map((spool) => new SpoolSource(spool));
    try {
      yield* new Merge(sources, this.order, this.memory).tables();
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
