import {setImmediate} from 'node:timers/promises';
import type {Device} from '../native/device.js';
import type {NativePlacement} from '../native/types.js';
import type {Account, Reservation} from '../store/budget.js';
import type {Meter} from '../stream/stats.js';
import {overheadBytes, releaseAll} from '../table/packed.js';
import type {Run} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {type Slice, subSlice} from '../table/slice.js';
import {ignore} from '../util/async.js';
import {KiB, sum} from '../util/sizes.js';
import {isTurnOverdue} from '../util/timers.js';
import {Turns} from '../util/turns.js';
import {Gatherer} from './gatherer.js';
import {Linger} from './linger.js';
import {allowanceFor, RunMaker, type RunMakerHost} from './run-maker.js';
import type {RunSizes} from './run-sizes.js';

/** The room in the first table that small writes are copied to. It grows with them, so that an idle output holds little. */
const LEAST_CAPACITY = 16 * KiB;

export interface BatcherHost extends Pick<RunMakerHost, 'buckets' | 'arenas'> {
  readonly account: Account;
  readonly meter: Meter;
  /** Takes over the run. */
  emit(run: Run): void;
  hasWaitingReader(): boolean;
  /** Rows have been lost that no write is waiting on any more. */
  failed(error: unknown): void;
}

/**
 * Turns an output's writes into runs, within its server's budget. A large write is taken a run at a time. Small ones are
 * gathered before they are partitioned, not after, so the work for each does not grow with the number of partitions.
 */
export class Batcher {
  /** Keeps runs in the order of their rows. */
  readonly #kernel = new Turns();
  readonly #gatherer: Gatherer;
  readonly #linger: Linger;
  readonly #maker: RunMaker;
  /** For the run that is being gathered, as the budget counts it. */
  #reserved = 0;
  #reservation: Reservation | undefined;
  /** The bytes that have been gathered since the writes last paused. */
  #recentBytes = 0;
  #stopped: {reason: unknown} | undefined;

  constructor(
    readonly shape: Shape,
    placement: NativePlacement,
    private readonly host: BatcherHost,
  ) {
    const failed = (error: unknown): void => host.failed(error);
    this.#maker = new RunMaker(shape, placement, {
      memoryLimit: host.account.budget.memory,
      buckets: host.buckets,
      arenas: host.arenas,
      failed,
    });
    const gatherer = new Gatherer(shape, this.#maker.check, host.meter);
    this.#gatherer = gatherer;
    this.#linger = new Linger({
      pieces: () => Math.min(gatherer.rows, placement.partitions),
      hasWaitingReader: () => host.hasWaitingReader(),
      flush: () => {
        this.#recentBytes = gatherer.bytes;
        this.flush().catch(ignore);
      },
    });
  }

  /** Resolves once the kernels that have been started no longer read the caller's device memory. Never rejects. */
  get reading(): Promise<unknown> | undefined {
    return this.#maker.reading;
  }

  /** What `flush()` would turn into a run. */
  get gatheredBytes(): number {
    return this.#gatherer.rows > 0 ? this.#reserved : 0;
  }

  /** Copies the rows of `slice`, which has been conformed, if they are few and that needs no wait. */
  tryAdd(slice: Slice): boolean {
    const gatherer = this.#gatherer;
    const sizes = this.#maker.sizesFor(undefined);
    if (slice.rows === 0) return true;
    if (this.#stopped || this.shape.hasDictionary || slice.device || gatherer.device) return false;
    if (!this.#maker.isCopiedAtOnce(slice) || !this.#tryAppend(slice, sizes)) return false;
    this.host.meter.count(slice.rows, 0, 0);
    this.#recentBytes += slice.bytes;
    this.#linger.noteRows();
    return true;
  }

  /** Resolves once the rows of `slice`, which has been conformed, are copied, but for `reading`. One call at a time. */
  async add(slice: Slice): Promise<void> {
    // What a device may hold depends on its size.
    if (slice.device && slice.rows > 0) await slice.device.open();
    for (let done = 0; done < slice.rows;) {
      if (isTurnOverdue()) await setImmediate();
      this.#throwIfStopped();
      const rest = subSlice(slice, done, slice.rows);
      if (this.tryAdd(rest)) return;
      // One run may be made in the background while the next is gathered, but no more.
      if (!this.#kernel.isIdle) await this.#kernel.add(ignore);
      else done += await this.#addSome(rest);
    }
  }

  /** Emits the rows that are being gathered. The host hears of a failure too, so the caller need not wait. */
  flush(): Promise<void> {
    return this.#emitWith(undefined).then(ignore);
  }

  /** A reader has run out of tables. */
  noteWaitingReader(): void {
    this.#linger.start();
  }

  /** Makes `add` throw `reason`, and drops the gathered rows. */
  stop(reason: unknown): void {
    this.#stopped = {reason};
    this.#reservation?.cancel(reason);
    this.flush().catch(ignore);
  }

  #tryAppend(slice: Slice, sizes: RunSizes): boolean {
    const gatherer = this.#gatherer;
    const reserveFor = (bytes: number): boolean =>
      this.#tryReserve(bytes + sizes.overheadOf(gatherer.rows + slice.rows));
    if (gatherer.hasOpenTable) {
      if (!reserveFor(gatherer.cost)) return false;
      if (gatherer.append(slice)) return true;
      gatherer.closeTable();
    }
    if (gatherer.bytes >= sizes.enoughBytes || gatherer.cost + sizes.overheadOf(gatherer.rows) >= sizes.runBytes) {
      if (!this.#kernel.isIdle) return false;
      this.flush().catch(ignore);
    }
    const usual = Math.min(Math.max(this.#recentBytes, LEAST_CAPACITY), sizes.gatheredTableBytes);
    const capacity = Math.ceil(Math.max(usual, allowanceFor(slice)));
    return reserveFor(gatherer.cost + capacity) && gatherer.append(slice, capacity, this.#maker.arenaForWhole);
  }

  /** Raises the reservation to `bytes`, if that needs no wait. */
  #tryReserve(bytes: number): boolean {
    const {account} = this.host;
    if (bytes <= this.#reserved) return true;
    if (!account.budget.tryReserve(account, bytes - this.#reserved)) return false;
    this.#reserved = bytes;
    return true;
  }

  /** Returns how many rows it took: as many as a run has room for. */
  async #addSome(slice: Slice): Promise<number> {
    const gatherer = this.#gatherer;
    const sizes = this.#maker.sizesFor(slice.device);
    const within = (cost: number): Slice => subSlice(slice, 0, sizes.rowsWithin(slice, cost));
    const weight = this.#weightOf(slice.device);
    const costWith = ({rows, bytes}: Slice): number =>
      (gatherer.cost + bytes + sizes.overheadOf(gatherer.rows + rows)) * weight;
    let chunk = this.#maker.isRunAlready(slice) ? slice : within(sizes.runBytes);
    // Rows leave in the memory that they came in.
    const isApart = gatherer.device !== slice.device || costWith(chunk) > sizes.runBytes * weight * 1.25;
    if (gatherer.rows > 0 && (isApart || !this.#tryReserve(costWith(chunk)))) return this.flush().then(() => 0);
    if (!this.#tryReserve(costWith(chunk))) {
      // Waiting for a whole run keeps small writes from making a run each while memory is short.
      const wholeRun = Math.min(sizes.runBytes, 2 * sizes.enoughBytes) * weight;
      await this.#reserve(costWith(chunk), Math.max(costWith(chunk), wholeRun));
      if (this.tryAdd(slice)) return slice.rows;
      if (this.#reserved < costWith(chunk)) chunk = within(this.#reserved / weight);
    }
    const taken = await this.#take(chunk, sizes);
    this.host.meter.count(taken, 0, 0);
    return taken;
  }

  async #reserve(needed: number, wanted: number): Promise<void> {
    const {account, meter} = this.host;
    account.adjust(-this.#takeReserved());
    this.#reservation = account.budget.reserve(account, needed, Math.ceil(wanted));
    this.#reserved = await meter.blockedOn(this.#reservation.admitted);
    if (this.#stopped) account.adjust(-this.#takeReserved());
    this.#throwIfStopped();
  }

  #weightOf(device: Device | undefined): number {
    return this.host.account.budget.memory.weightOf(device);
  }

  #takeReserved(): number {
    const reserved = this.#reserved;
    this.#reserved = 0;
    return reserved;
  }

  /** Returns how many rows it took: fewer than all, if they turn out larger than was estimated. */
  #take(chunk: Slice, sizes: RunSizes): Promise<number> {
    const gatherer = this.#gatherer;
    const isCheap = chunk.bytes < sizes.largeWriteBytes || this.#maker.isGatheredAsItIs(chunk);
    const isSmall = isCheap && gatherer.bytes + chunk.bytes < sizes.enoughBytes;
    return isSmall && gatherer.cost < sizes.runBytes ? this.#gather(chunk) : this.#emitWith(chunk);
  }

  /** For rows that cannot be copied at once: those on a device, with dictionaries, or too many for the event loop. */
  async #gather(chunk: Slice): Promise<number> {
    const gatherer = this.#gatherer;
    const weight = this.#weightOf(chunk.device);
    // A flush meanwhile must not give back the memory that these rows are about to take.
    const own = Math.min((chunk.bytes + overheadBytes(this.shape)) * weight, this.#reserved);
    this.#reserved -= own;
    try {
      const {pieces, rowsTaken} = await this.#maker.copy(chunk);
      gatherer.push(pieces[0]);
      return rowsTaken;
    } finally {
      this.#reserved += own;
      // The rows may have turned out larger than was estimated.
      this.host.account.adjust(Math.max(gatherer.cost * weight - this.#reserved, 0));
      this.#reserved = Math.max(gatherer.cost * weight, this.#reserved);
      if (this.#stopped) this.stop(this.#stopped.reason);
      else this.#linger.noteRows();
    }
  }

  /** Emits the gathered rows, and then those of `chunk`. Returns how many it took of the latter. */
  async #emitWith(chunk: Slice | undefined): Promise<number> {
    const {meter, account} = this.host;
    const gathered = this.#gatherer.takeAll();
    const reserved = this.#takeReserved();
    let counted = sum(gathered, ({block}) => block.byteLength);
    const emit = (run: Run): void => {
      // The gathered rows are in the run now, and should not be counted twice.
      meter.buffer(-counted);
      counted = 0;
      this.host.emit(run);
    };
    this.#linger.reset();
    try {
      return await this.#kernel.add(async () => {
        if (chunk) this.#throwIfStopped();
        try {
          return this.#stopped ? 0 : await this.#maker.make(gathered, chunk, emit);
        } catch (error) {
          // Within this turn, so that no later rows, and no end, can follow the gap.
          if (!chunk) this.host.failed(error);
          throw error;
        }
      });
    } finally {
      releaseAll(gathered);
      meter.buffer(-counted);
      account.adjust(-reserved);
    }
  }

  #throwIfStopped(): void {
    if (this.#stopped) throw this.#stopped.reason;
  }
}
