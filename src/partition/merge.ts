import {about, failure} from '../errors.js';
import {awaitNative, callNative} from '../native/addon.js';
import type {NativeKey} from '../native/types.js';
import {pack, toJob} from '../table/kernel.js';
import type {Outcome} from '../table/outcome.js';
import {type Packed, releaseAll, sharePacked} from '../table/packed.js';
import {packedSlice, type Slice, subSlice} from '../table/slice.js';
import {ignore} from '../util/async.js';
import {MiB, sum} from '../util/sizes.js';
import {bindOrder, type Order} from './sort-keys.js';

/** The size of the tables that sorting and merging make. */
export const SORTED_BYTES = 1 * MiB;

/** Sorted tables in host memory, which have rows. All the sources of a merge have one shape. */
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

/** A step whose rows have been cut from their sources, and are being put in order. */
interface Step {
  readonly outcome: Promise<Outcome>;
  readonly partition: number;
}

/** Merges sorted sources a step at a time: as many rows as no later table can come before. */
export class Merge {
  /** Of the heads that have been checked. */
  readonly #rowsUsed = new WeakMap<Packed, number>();
  /** The greatest row so far, which no new head may precede. */
  #floor: {table: Packed; row: Slice} | undefined;
  #keys: NativeKey[] | undefined;
  #isOver = false;

  constructor(
    private sources: readonly SortedSource[],
    private readonly order: Order,
  ) {}

  /** The caller takes over each table. The next step is made while one is finished and read. */
  async *tables(): AsyncGenerator<Packed, void> {
    let pieces: Packed[] = [];
    let next = this.#nextStep();
    try {
      for (let step; (step = await next);) {
        (next = this.#nextStep()).catch(ignore);
        ({pieces} = await step.outcome);
        for (let piece; (piece = pieces.shift());) yield {...piece, partition: step.partition};
      }
    } finally {
      this.#isOver = true;
      releaseAll(pieces);
      this.#floor?.table.block.release();
      next.then((step) => step?.outcome.then(({pieces: unread}) => releaseAll(unread))).catch(ignore);
    }
  }

  async #nextStep(): Promise<Step | undefined> {
    while (!this.#isOver && (this.sources = this.sources.filter(({isDone}) => !isDone)).length > 0) {
      const unready = this.sources.findIndex(({head}) => !head || !this.#rowsUsed.has(head));
      if (unready < 0) return this.#startStep();
      await this.#prepare(this.sources.slice(unready));
    }
    return undefined;
  }

  async #prepare(sources: readonly SortedSource[]): Promise<void> {
    for (const source of sources) {
      if (!source.head && !source.isDone && !this.#isOver) await source.wait();
      if (this.#isOver) return;
      const {head, label} = source;
      if (!head || this.#rowsUsed.has(head)) continue;
      this.#keys ??= bindOrder(this.order, head.shape);
      if (!source.isTrusted) await this.#check(head, label);
      this.#rowsUsed.set(head, 0);
    }
  }

  async #check(head: Packed, label: string): Promise<void> {
    const job = toJob(head.shape, [...(this.#floor ? [this.#floor.row] : []), packedSlice(head)], {order: this.#keys});
    try {
      if (!(await awaitNative((native) => native.isSorted(job))))
        throw failure('INVALID_ARGUMENT', 'its rows are not sorted by the keys of mergeBy');
    } catch (error) {
      throw about(label, error);
    }
  }

  #startStep(): Step {
    const {sources} = this;
    const heads = sources.map(({head}) => head as Packed);
    const rests = heads.map((head) => subSlice(packedSlice(head), this.#rowsUsed.get(head) ?? 0, head.rows));
    const [{shape}, options] = [heads[0], {order: this.#keys, pieceBytes: SORTED_BYTES}];
    const rowBytes = sum(rests, ({bytes}) => bytes) / sum(rests, ({rows}) => rows);
    const targetRows = Math.ceil(SORTED_BYTES / Math.max(rowBytes, 1));
    const counts = callNative((native) => native.cutForMerge(toJob(shape, rests, options), targetRows));

    const last = counts[sources.length];
    const table = sharePacked(heads[last]);
    const end = rests[last].first + counts[last];
    this.#floor?.table.block.release();
    this.#floor = {table, row: subSlice(packedSlice(table), end - 1, end)};

    const used = [...sources.keys()].filter((i) => counts[i] > 0);
    for (const i of used) sources[i].use();
    // The kernel has references of its own to the heads from here on.
    const outcome = pack(
      shape,
      used.map((i) => subSlice(rests[i], 0, counts[i])),
      options,
    );
    outcome.catch(ignore);
    for (const i of used) {
      this.#rowsUsed.set(heads[i], rests[i].first + counts[i]);
      if (counts[i] === rests[i].rows) sources[i].next();
    }
    return {outcome, partition: heads[0].partition};
  }
}
