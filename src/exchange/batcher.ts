import {setImmediate} from 'node:timers/promises';
import {type JobOptions, type NativePlacement, Rule} from '../native/types.js';
import type {Budget, Holder, Wait} from '../store/budget.js';
import type {Meter} from '../stream/stats.js';
import {pack} from '../table/kernel.js';
import type {Outcome} from '../table/outcome.js';
import {overheadBytes, type Packed, releaseAll, sharePacked} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {packedSlice, type Slice, subSlice} from '../table/slice.js';
import {KiB, MiB, sum} from '../util/sizes.js';
import {isTurnOverdue} from '../util/timers.js';
import {Turns} from '../util/turns.js';
import {SliceGroup} from './slice-group.js';

/**
 * The size of body that rows are gathered for, and the most that one call of the kernel takes. A GPU needs more of both
 * before its speed outweighs the cost of starting.
 */
const SIZES = {host: {body: 1 * MiB, chunk: 32 * MiB}, device: {body: 8 * MiB, chunk: 64 * MiB}};
/**
 * The CPU splits a body above a size in this range, by the budget: larger ones are a third quicker, but a reader holds
 * one beyond its own budget. A GPU makes one of a chunk's rows for a partition, however many.
 */
const SPLIT_BYTES = {least: 1.5 * MiB, most: 4.5 * MiB};
/** How long rows wait for company while a reader has nothing. */
const LINGER = 2;

export interface BatcherHost extends Holder {
  readonly budget: Budget;
  readonly meter: Meter;
  /** Takes over a finished table, but only copies its header. */
  emit(table: Packed): void;
  hasHungryReader(): boolean;
  failed(error: unknown): void;
}

/**
 * Turns an output's writes into tables of about a body's size for each partition, within its server's budget. Large
 * writes are taken a chunk at a time. Small ones are gathered before they are partitioned, not after, so the work for
 * each write does not grow with the number of partitions.
 */
export class Batcher {
  /** Keeps the timer's flush and a write from overtaking each other. */
  readonly #kernel = new Turns();

  /** What a table costs at least: its header, and the padding of its buffers. */
  readonly #pieceOverhead: number;
  readonly #pieceBytes: number;
  readonly #takesGroups: boolean;
  #gathered: Packed[] = [];
  #held = {rows: 0, bytes: 0, cost: 0};
  #rowsPlaced = 0;
  #reading: Promise<unknown> | undefined;
  #lingering = false;
  #wait: Wait | undefined;
  #stopped: {reason: unknown} | undefined;

  constructor(
    readonly shape: Shape,
    private readonly placement: NativePlacement,
    private readonly host: BatcherHost,
  ) {
    this.#pieceOverhead = overheadBytes(shape) + shape.nodes.length * 128;
    const {limit} = host.budget;
    this.#pieceBytes = Math.min(Math.max(limit / 32, SPLIT_BYTES.least), SPLIT_BYTES.most, limit);
    this.#takesGroups = SliceGroup.suits(shape);
  }

  /** Resolves once the kernels that have been started no longer read the caller's device memory. Never rejects. */
  get reading(): Promise<unknown> | undefined {
    return this.#reading;
  }

  get gatheredBytes(): number {
    return this.#held.cost;
  }

  /** Resolves once the rows of `slice`, which has been conformed, are copied, but for `reading`. One call at a time. */
  async add(slice: Slice): Promise<void> {
    for (let done = 0; done < slice.rows;) {
      const chunkOf = (bytes: number): Slice =>
        subSlice(slice, done, done + this.#chunkRows(slice.rows - done, slice.bytes / slice.rows, bytes));
      const full = done === 0 && this.#readyToSend(slice) ? slice : chunkOf(this.#sizesFor(slice).chunk);
      const wanted = this.#costOf(full.rows, full.bytes);
      done += await this.#withRoom(wanted, (reserved) => {
        if (reserved === wanted) return this.#take(full);
        // A ration is for a reader that has nothing, so it is not held back to be gathered.
        const ration = chunkOf(reserved);
        return this.#scatter([ration], allowanceFor(ration));
      });
    }
  }

  /** A group that starts with `slice`, if that is small enough to gain from one. */
  groupFrom(slice: Slice): SliceGroup | undefined {
    const {chunk} = this.#sizesFor(slice);
    if (!this.#takesGroups || slice.bytes >= chunk / 2) return undefined;
    const group = new SliceGroup(this.shape, (rows, bytes) => this.#costOf(rows, bytes) <= chunk);
    return group.admit(slice) ? group : undefined;
  }

  /** Like `add()` for each of its slices, which is what it comes to when the budget has no room for all. */
  async addGroup({slices, rows, bytes}: SliceGroup): Promise<void> {
    if (rows === 0) return;
    const wanted = this.#costOf(rows, bytes);
    const taken = await this.#withRoom(wanted, (reserved) => (reserved === wanted ? this.#takeAll(slices, bytes) : 0));
    if (taken === 0) for (const slice of slices) await this.add(slice);
  }

  /** Emits the rows that are being gathered. */
  flush(): Promise<void> {
    return this.#kernel.add(async () => {
      if (this.#gathered.length > 0) await this.#scatter();
    });
  }

  /** A reader has run out of tables. */
  nudge(): void {
    if (this.#gathered.length === 0 || this.#lingering) return;
    this.#lingering = true;
    setTimeout(() => {
      this.#lingering = false;
      if (this.host.hasHungryReader()) this.flush().catch((error: unknown) => this.host.failed(error));
    }, LINGER).unref();
  }

  /** Makes `add` throw `reason`, and drops the gathered rows once the kernel has finished with them. */
  stop(reason: unknown): void {
    this.#stopped = {reason};
    this.#wait?.cancel(reason);
    void this.#kernel.add(() => this.#clearGathered());
  }

  /** Runs `take` in the kernel's turn, with the bytes `wanted` or else a ration of them. Returns the rows that it took. */
  async #withRoom(wanted: number, take: (reserved: number) => Promise<number> | number): Promise<number> {
    const {budget, meter} = this.host;
    if (isTurnOverdue()) await setImmediate();
    if (this.#stopped) throw this.#stopped.reason;
    this.#wait = budget.reserve(this.host, wanted);
    const reserved = this.#wait ? await meter.blockedOn(this.#wait.admitted) : wanted;
    try {
      const taken = await this.#kernel.add(() => take(reserved));
      meter.count(taken, 0, 0);
      return taken;
    } finally {
      budget.adjust(-reserved);
    }
  }

  /** How much is taken at a time, and below what size rows are gathered. */
  #sizesFor({device}: Slice): {chunk: number; gather: number} {
    const sizes = SIZES[device ? 'device' : 'host'];
    const fullBodies = this.placement.partitions * sizes.body;
    const {limit} = this.host.budget;
    const rows = Math.min(Math.max(fullBodies * 1.25, 4 * sizes.body), sizes.chunk, limit / 4);
    // With thousands of partitions, their headers would otherwise leave little room for rows.
    const chunk = Math.min(rows + (this.placement.partitions - 1) * this.#pieceOverhead, limit / 2);
    return {chunk, gather: Math.min(fullBodies, rows) / 2};
  }

  #pack(slices: Slice[], options: JobOptions): Promise<Outcome> {
    const onReading = (finished: Promise<void>): void => {
      const reading = Promise.all([this.#reading, finished.catch((error: unknown) => this.host.failed(error))]).then(
        () => {
          if (this.#reading === reading) this.#reading = undefined;
        },
      );
      this.#reading = reading;
    };
    return pack(this.shape, slices, {...options, onReading});
  }

  #costOf(rows: number, bytes: number): number {
    return bytes + Math.min(rows, this.placement.partitions) * this.#pieceOverhead;
  }

  /** The rows of the first of several equal chunks, each of which costs at most `chunkBytes`. */
  #chunkRows(rows: number, rowBytes: number, chunkBytes: number): number {
    const ifAllPartitions = (chunkBytes - this.placement.partitions * this.#pieceOverhead) / (rowBytes || 1e-9);
    const ifEachAlone = chunkBytes / (rowBytes + this.#pieceOverhead);
    return Math.ceil(rows / Math.ceil(rows / Math.max(1, Math.floor(ifAllPartitions), Math.floor(ifEachAlone))));
  }

  /** Returns how many rows it took: fewer than all, if they turn out larger than was estimated. */
  async #take(chunk: Slice): Promise<number> {
    if (this.#stopped) throw this.#stopped.reason;
    // Rows leave in the memory that they came in.
    if (this.#gathered.length > 0 && this.#gathered[0].block.device !== chunk.device) await this.#scatter();
    const {gather} = this.#sizesFor(chunk);
    const isSmall = this.#held.cost + chunk.bytes < gather;
    const ready = this.#readyToSend(chunk);
    if (ready && chunk.bytes >= gather) {
      if (this.#gathered.length > 0) await this.#scatter();
      this.host.emit(sharePacked(ready, 0));
      return chunk.rows;
    }
    return isSmall ? this.#gather([chunk], allowanceFor(chunk)) : this.#scatter([chunk], allowanceFor(chunk));
  }

  /** Returns how many rows they have. */
  async #takeAll(slices: Slice[], bytes: number): Promise<number> {
    if (this.#stopped) throw this.#stopped.reason;
    if (this.#gathered[0]?.block.device) await this.#scatter();
    const isSmall = this.#held.cost + bytes < this.#sizesFor(slices[0]).gather;
    await (isSmall ? this.#gather(slices) : this.#scatter(slices));
    return sum(slices, ({rows}) => rows);
  }

  async #gather(slices: Slice[], budgetBytes?: number): Promise<number> {
    // A bad partition number must fail the write that brought it.
    const placement = this.placement.rule === Rule.ByColumn ? this.placement : undefined;
    const {pieces, rowsTaken} = await this.#pack(slices, {placement, together: true, budgetBytes});
    const [piece] = pieces;
    this.#gathered.push(piece);
    this.#hold(this.#held.rows + piece.rows, this.#held.bytes + piece.block.byteLength);
    this.nudge();
    return rowsTaken;
  }

  /**
   * A packed table needs no copy if it goes out whole, and no views of it exist through which it could change. Cutting
   * it up would cost as much as sending it, so that is done only to one that is large beside the budget.
   */
  #readyToSend({packed, bytes, device}: Slice): Packed | undefined {
    const {limit} = this.host.budget;
    const largest = device
      ? Math.min(SIZES.device.chunk, limit / 2)
      : Math.min(SIZES.host.chunk, Math.max(limit / 8, Math.min(this.#pieceBytes, limit / 4)));
    return this.placement.rule === Rule.Single && bytes <= largest && !packed?.block.lent ? packed : undefined;
  }

  /** Partitions the gathered rows, and then those of `more`, the last of which `budgetBytes` may cut short. */
  async #scatter(more: Slice[] = [], budgetBytes?: number): Promise<number> {
    const slices = [...this.#gathered.map(packedSlice), ...more];
    let taken = 0;
    try {
      taken = await this.#place(slices, budgetBytes);
    } catch (error) {
      // Dictionaries that cannot be unified, such as those that outgrow their indices, can still travel apart.
      if (!this.shape.hasDictionary || slices.length === 1) throw error;
      for (const slice of slices) taken = await this.#place([slice], slice === more.at(-1) ? budgetBytes : undefined);
    }
    this.#clearGathered();
    return taken;
  }

  async #place(slices: Slice[], budgetBytes: number | undefined): Promise<number> {
    const {rule, partitions, ties} = this.placement;
    // These two count rows, and carry on from one batch to the next.
    const period = rule === Rule.RoundRobin ? partitions : ties && 2 ** 32;
    const placement = period ? {...this.placement, seed: this.#rowsPlaced % period} : this.placement;

    const outcome = await this.#pack(slices, {placement, budgetBytes, pieceBytes: this.#pieceBytes});
    // The gathered rows are in the pieces now, and should not be counted twice.
    this.host.meter.buffer(-this.#held.bytes);
    this.#held.bytes = 0;
    outcome.handOver((piece) => {
      this.#rowsPlaced += piece.rows;
      this.host.emit(piece);
    });
    return outcome.rowsTaken;
  }

  #clearGathered(): void {
    releaseAll(this.#gathered.splice(0));
    this.#hold(0, 0);
  }

  #hold(rows: number, bytes: number): void {
    const cost = bytes + Math.max(this.#costOf(rows, 0), this.#gathered.length * overheadBytes(this.shape));
    this.host.meter.buffer(bytes - this.#held.bytes);
    this.host.budget.adjust(cost - this.#held.cost);
    this.#held = {rows, bytes, cost};
  }
}

/** How far a chunk may exceed its estimate before the kernel cuts it short. */
function allowanceFor(chunk: Slice): number {
  return Math.ceil(chunk.bytes * 1.25) + KiB;
}
