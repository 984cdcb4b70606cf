import {setImmediate} from 'node:timers/promises';
import type {Device} from '../native/device.js';
import {type NativePlacement, Rule} from '../native/types.js';
import type {Account, Reservation} from '../store/budget.js';
import type {Meter} from '../stream/stats.js';
import {bodyOf} from '../table/body.js';
import {pack, type PackOptions, packRun} from '../table/kernel.js';
import {overheadBytes, type Packed, releaseAll, sharePacked} from '../table/packed.js';
import {type Run, runOfOne} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {packedSlice, type Slice, subSlice} from '../table/slice.js';
import {ignore} from '../util/async.js';
import {KiB, sum} from '../util/sizes.js';
import {isTurnOverdue} from '../util/timers.js';
import {Turns} from '../util/turns.js';
import {Gatherer} from './gatherer.js';
import {Linger} from './linger.js';
import {RunSizes} from './run-sizes.js';

/** Up to this size a write is copied on the event loop, since a hand-off to another thread would cost more. */
const COPIED_AT_ONCE = 512 * KiB;
/** The room in the first table that small writes are copied to. It grows with them, so that an idle output holds little. */
const LEAST_CAPACITY = 16 * KiB;

export interface BatcherHost {
  readonly account: Account;
  readonly meter: Meter;
  /** Partition p is in bucket p % buckets. Without buckets, each piece gets a block of its own. */
  readonly buckets: number | undefined;
  /** Takes over the run. */
  emit(run: Run): void;
  hasWaitingReader(): boolean;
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
  readonly #sizes = new Map<Device | undefined, RunSizes>();
  /** For the run that is being gathered. */
  #reserved = 0;
  #reservation: Reservation | undefined;
  /** The bytes that have been gathered since the writes last paused. */
  #recentBytes = 0;
  #rowsPlaced = 0;
  #reading: Promise<unknown> | undefined;
  #stopped: {reason: unknown} | undefined;

  constructor(
    readonly shape: Shape,
    private readonly placement: NativePlacement,
    private readonly host: BatcherHost,
  ) {
    const gatherer = new Gatherer(shape, placement.rule === Rule.ByColumn ? placement : undefined, host.meter);
    this.#gatherer = gatherer;
    this.#linger = new Linger({
      pieces: () => Math.min(gatherer.rows, placement.partitions),
      hasWaitingReader: () => host.hasWaitingReader(),
      flush: () => {
        this.#recentBytes = gatherer.bytes;
        this.#flushInBackground();
      },
    });
  }

  /** Resolves once the kernels that have been started no longer read the caller's device memory. Never rejects. */
  get reading(): Promise<unknown> | undefined {
    return this.#reading;
  }

  /** What `flush()` would turn into a run. */
  get gatheredBytes(): number {
    return this.#gatherer.rows > 0 ? this.#reserved : 0;
  }

  /** Copies the rows of `slice`, which has been conformed, if they are few and that needs no wait. */
  tryAdd(slice: Slice): boolean {
    const gatherer = this.#gatherer;
    const sizes = this.#sizesFor(undefined);
    if (slice.rows === 0) return true;
    if (this.#stopped || this.shape.hasDictionary || slice.device || gatherer.device) return false;
    if (slice.bytes >= Math.min(COPIED_AT_ONCE, sizes.largeWriteBytes) || !this.#tryAppend(slice, sizes)) return false;
    this.host.meter.count(slice.rows, 0, 0);
    this.#recentBytes += slice.bytes;
    this.#linger.noteRows();
    return true;
  }

  /** Resolves once the rows of `slice`, which has been conformed, are copied, but for `reading`. One call at a time. */
  async add(slice: Slice): Promise<void> {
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

  /** Emits the rows that are being gathered. */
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

  #sizesFor(device: Device | undefined): RunSizes {
    let sizes = this.#sizes.get(device);
    if (!sizes) {
      sizes = new RunSizes(this.shape, this.placement.partitions, this.host.account.budget.limit, device);
      this.#sizes.set(device, sizes);
    }
    return sizes;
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
      this.#flushInBackground();
    }
    const usual = Math.min(Math.max(this.#recentBytes, LEAST_CAPACITY), sizes.gatheredTableBytes);
    const capacity = Math.ceil(Math.max(usual, allowanceFor(slice)));
    return reserveFor(gatherer.cost + capacity) && gatherer.append(slice, capacity);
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
    const sizes = this.#sizesFor(slice.device);
    const within = (cost: number): Slice => subSlice(slice, 0, sizes.rowsWithin(slice, cost));
    const costWith = ({rows, bytes}: Slice): number => gatherer.cost + bytes + sizes.overheadOf(gatherer.rows + rows);
    let chunk = this.#isReady(slice, sizes) ? slice : within(sizes.runBytes);
    // Rows leave in the memory that they came in.
    const isApart = gatherer.device !== slice.device || costWith(chunk) > sizes.runBytes * 1.25;
    if (gatherer.rows > 0 && (isApart || !this.#tryReserve(costWith(chunk)))) return this.flush().then(() => 0);
    if (!this.#tryReserve(costWith(chunk))) {
      // Waiting for a whole run keeps small writes from making a run each while memory is short.
      await this.#reserve(costWith(chunk), Math.max(costWith(chunk), Math.min(sizes.runBytes, 2 * sizes.enoughBytes)));
      if (this.tryAdd(slice)) return slice.rows;
      if (this.#reserved < costWith(chunk)) chunk = within(this.#reserved);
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

  #takeReserved(): number {
    const reserved = this.#reserved;
    this.#reserved = 0;
    return reserved;
  }

  /** Returns how many rows it took: fewer than all, if they turn out larger than was estimated. */
  #take(chunk: Slice, sizes: RunSizes): Promise<number> {
    const gatherer = this.#gatherer;
    const isSmall = chunk.bytes < sizes.largeWriteBytes && gatherer.bytes + chunk.bytes < sizes.enoughBytes;
    return isSmall && gatherer.cost < sizes.runBytes ? this.#gather(chunk) : this.#emitWith(chunk);
  }

  /** For rows that cannot be copied at once: those on a device, with dictionaries, or too many for the event loop. */
  async #gather(chunk: Slice): Promise<number> {
    const gatherer = this.#gatherer;
    // A flush meanwhile must not give back the memory that these rows are about to take.
    const own = Math.min(chunk.bytes + overheadBytes(this.shape), this.#reserved);
    this.#reserved -= own;
    try {
      const options = {placement: gatherer.placement, together: true, budgetBytes: allowanceFor(chunk)};
      const {pieces, rowsTaken} = await pack(this.shape, [chunk], this.#borrowing(options));
      gatherer.push(pieces[0]);
      return rowsTaken;
    } finally {
      this.#reserved += own;
      // The rows may have turned out larger than was estimated.
      this.host.account.adjust(Math.max(gatherer.cost - this.#reserved, 0));
      this.#reserved = Math.max(gatherer.cost, this.#reserved);
      if (this.#stopped) this.stop(this.#stopped.reason);
      else this.#linger.noteRows();
    }
  }

  #flushInBackground(): void {
    this.flush().catch((error: unknown) => (this.#stopped ? undefined : this.host.failed(error)));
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
        return this.#stopped ? 0 : this.#place(gathered, chunk, emit);
      });
    } finally {
      releaseAll(gathered);
      meter.buffer(-counted);
      account.adjust(-reserved);
    }
  }

  async #place(gathered: Packed[], chunk: Slice | undefined, emit: (run: Run) => void): Promise<number> {
    const slices = gathered.map(packedSlice);
    const sizes = this.#sizesFor(chunk?.device);
    if (chunk && this.#isReady(chunk, sizes) && chunk.bytes >= sizes.largeWriteBytes) {
      await this.#place(gathered, undefined, emit);
      emit(runOfOne(this.shape, bodyOf(sharePacked(chunk.packed as Packed, 0))));
      return chunk.rows;
    }
    if (!chunk && gathered.length === 1 && this.placement.rule === Rule.Single) {
      emit(runOfOne(this.shape, bodyOf({...gathered.splice(0)[0], partition: 0})));
      return 0;
    }
    if (chunk) slices.push(chunk);
    if (slices.length === 0) return 0;
    const budgetBytes = chunk && allowanceFor(chunk);
    try {
      return await this.#scatter(slices, budgetBytes, emit);
    } catch (error) {
      // Dictionaries that cannot be unified, such as those that outgrow their indices, can still travel apart.
      if (!this.shape.hasDictionary || slices.length === 1) throw error;
      let taken = 0;
      for (const slice of slices) taken = await this.#scatter([slice], slice === chunk ? budgetBytes : undefined, emit);
      return taken;
    }
  }

  /** Makes one run. `budgetBytes` may cut the last slice short, so it returns how many rows it took of that. */
  async #scatter(slices: Slice[], budgetBytes: number | undefined, emit: (run: Run) => void): Promise<number> {
    const {rule, partitions, ties} = this.placement;
    // These two count rows, and carry on from one run to the next.
    const period = rule === Rule.RoundRobin ? partitions : ties && 2 ** 32;
    const placement = period ? {...this.placement, seed: this.#rowsPlaced % period} : this.placement;
    const sizes = this.#sizesFor(slices[0].device);
    const arrangement = this.host.buckets === undefined ? undefined : sizes.arrangementFor(this.host.buckets);
    const options = this.#borrowing({placement, arrangement, budgetBytes, pieceBytes: sizes.pieceBytes});
    const {run, rowsTaken} = await packRun(this.shape, slices, options);
    this.#rowsPlaced += sum(slices.slice(0, -1), ({rows}) => rows) + rowsTaken;
    emit(run);
    return rowsTaken;
  }

  /**
   * A packed table needs no copy if it goes out whole, no views of it exist through which it could change, and it does not
   * keep a larger body in memory.
   */
  #isReady({packed, bytes}: Slice, sizes: RunSizes): boolean {
    if (this.placement.rule !== Rule.Single || !packed || bytes > sizes.wholeTableBytes) return false;
    return !packed.block.lent && !packed.block.isSlice;
  }

  /** Lets a kernel go on reading the caller's device memory after it has returned, until `reading` resolves. */
  #borrowing(options: PackOptions): PackOptions {
    const onReading = (finished: Promise<void>): void => {
      const reading = Promise.all([this.#reading, finished.catch((error: unknown) => this.host.failed(error))]).then(
        () => {
          if (this.#reading === reading) this.#reading = undefined;
        },
      );
      this.#reading = reading;
    };
    return {...options, onReading};
  }

  #throwIfStopped(): void {
    if (this.#stopped) throw this.#stopped.reason;
  }
}

/** How far a chunk may exceed its estimate before the kernel cuts it short. */
function allowanceFor(chunk: Slice): number {
  return Math.ceil(chunk.bytes * 1.25) + KiB;
}
