import {about, failure} from '../errors.js';
import type {MemoryLimit} from '../native/memory-limit.js';
import type {NativeKey} from '../native/types.js';
import {inspect} from '../table/kernel.js';
import {type Packed, releaseAll, sharePacked} from '../table/packed.js';
import {packedSlice, subSlice} from '../table/slice.js';
import {sum} from '../util/sizes.js';
import {bindOrder, type Order} from './sort-keys.js';
import {sortedBytes, sortedTables} from './sorted-tables.js';

/** Sorted tables, which have rows. All the sources of a merge have one shape. */
export interface SortedSource {
  /** For messages. */
  readonly label: string;
  /** Its next table, which stays its own. It may be replaced until `use()` has been called. */
  readonly head: Packed | undefined;
  readonly isDone: boolean;
  /** Whether we sorted its tables ourselves, so that they need no check. */
  readonly isTrusted?: boolean;
  /** Resolves once it may have a head, or be done. */
  wait(): Promise<void>;
  /** Rows of the head are going into the result. */
  use(): void;
  /** The head has been used up. */
  next(): void;
}

/**
 * Merges sorted sources a step at a time: as many rows as no later table can come before. A step is made on a device if
 * any of its tables is there.
 */
export class Merge {
  /** Of the heads that have been checked. */
  readonly #rowsUsed = new WeakMap<Packed, number>();
  /** The greatest row so far, which no new head may precede. */
  #floor: {table: Packed; row: number} | undefined;
  #keys: NativeKey[] | undefined;

  constructor(
    private sources: readonly SortedSource[],
    private readonly order: Order,
    /** Decides the size of a step. */
    private readonly memory: MemoryLimit,
  ) {}

  /** The caller takes over each table. No step is made ahead, since a source that has been used cannot be replaced. */
  async *tables(): AsyncGenerator<Packed, void> {
    let pieces: Packed[] = [];
    try {
      while ((this.sources = this.sources.filter(({isDone}) => !isDone)).length > 0) {
        const unready = this.sources.findIndex(({head}) => !head || !this.#rowsUsed.has(head));
        if (unready >= 0) await this.#prepare(this.sources.slice(unready));
        else pieces = await this.#step();
        for (let piece; (piece = pieces.shift());) yield piece;
      }
    } finally {
      releaseAll(pieces);
      this.#floor?.table.block.release();
    }
  }

  async #prepare(sources: readonly SortedSource[]): Promise<void> {
    for (const source of sources) {
      if (!source.head && !source.isDone) await source.wait();
      const {head, label} = source;
      if (!head || this.#rowsUsed.has(head)) continue;
      this.#keys ??= bindOrder(this.order, head.shape);
      if (!source.isTrusted) await this.#check(head, label);
      this.#rowsUsed.set(head, 0);
    }
  }

  async #check(head: Packed, label: string): Promise<void> {
    const floor = this.#floor;
    const held = [head, ...(floor ? [floor.table] : [])].map((table) => sharePacked(table));
    const slices = [...(floor ? [subSlice(packedSlice(held[1]), floor.row, floor.row + 1)] : []), packedSlice(held[0])];
    try {
      if (!(await inspect(head.shape, slices, {order: this.#keys}, (native, job) => native.isSorted(job))))
        throw failure('INVALID_ARGUMENT', 'its rows are not sorted by the keys of mergeBy');
    } catch (error) {
      throw about(label, error);
    } finally {
      releaseAll(held);
    }
  }

  /** Gives nothing if a head was replaced while it looked for the cut. */
  async #step(): Promise<Packed[]> {
    const {sources} = this;
    const order = this.#keys as NativeKey[];
    const heads = sources.map(({head}) => head as Packed);
    // A source may drop its head at any time.
    const held = heads.map((head) => sharePacked(head));
    try {
      const rests = held.map((table, i) => subSlice(packedSlice(table), this.#rowsUsed.get(heads[i]) ?? 0, table.rows));
      const device = rests.find((rest) => rest.device)?.device;
      const tableBytes = sortedBytes(device, this.memory.on(device));
      const rowBytes = sum(rests, ({bytes}) => bytes) / sum(rests, ({rows}) => rows);
      const targetRows = Math.ceil(tableBytes / Math.max(rowBytes, 1));
      const counts = await inspect(heads[0].shape, rests, {order}, (native, job) =>
        native.cutForMerge(job, targetRows),
      );
      if (sources.some(({head}, i) => head !== heads[i])) return [];

      const last = counts[sources.length];
      this.#floor?.table.block.release();
      this.#floor = {table: sharePacked(held[last]), row: rests[last].first + counts[last] - 1};

      const used = [...sources.keys()].filter((i) => counts[i] > 0);
      for (const i of used) sources[i].use();
      const tables = sortedTables(
        used.map((i) => subSlice(rests[i], 0, counts[i])),
        order,
        tableBytes,
      );
      for (const i of used) {
        this.#rowsUsed.set(heads[i], rests[i].first + counts[i]);
        if (counts[i] === rests[i].rows) sources[i].next();
      }
      return (await tables).map((table) => ({...table, partition: heads[0].partition}));
    } finally {
      releaseAll(held);
    }
  }
}
