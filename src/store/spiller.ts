import {asExchangeError} from '../errors.js';
import {publisher} from '../util/diagnostics.js';
import {MiB, sum} from '../util/sizes.js';
import type {Budget} from './budget.js';
import {costOf, type Entry, holdingOf} from './entry.js';
import type {Shelf} from './shelf.js';
import {park, type Portion, writeOut} from './spill-batch.js';
import type {TableLog} from './table-log.js';

/** How long writes wait for a reader that takes nothing. */
export const PATIENCE = 1000;
/** Time is counted in ticks, so that a pause of our own is not charged to a reader. */
const TICK = 125;

/** Each table of a batch is a few objects until it has been written, and many would outlive V8's young generation. */
const BATCH_TABLES = 512;

const publishSpill = publisher('spill');

/**
 * Decides what to spill, and when. It starts only when a write waits, and then goes on until half the budget is free,
 * so that the disk works while the next rows are partitioned.
 */
export class Spiller {
  /** The logs with tables in memory, and those of them that may have some to spill. */
  readonly #logs = new Set<TableLog>();
  readonly #candidates = new Set<TableLog>();
  readonly #batchBytes: number;
  #parkedBytes = 0;
  #isWorking = false;
  #ticker: NodeJS.Timeout | undefined;

  constructor(private readonly budget: Budget) {
    this.#batchBytes = Math.min(budget.limit / 8, 8 * MiB);
  }

  countParked(bytes: number): void {
    this.#parkedBytes += bytes;
  }

  /** To be called whenever a log's tables or cursors have changed. */
  consider(log: TableLog): void {
    if (log.firstResident < log.end) this.#logs.add(log);
    else this.#logs.delete(log);
    if (!log.maySpill) return void this.#candidates.delete(log);
    this.#candidates.add(log);
    this.relieve();
  }

  /** Makes room, if a write is waiting. */
  relieve(): void {
    if (!this.budget.firstWrite) return;
    this.#ticker ??= setInterval(() => this.#tick(), TICK).unref();
    if (this.#isWorking) return;
    this.#isWorking = true;
    // Not at once: the caller may be in the middle of changing a log.
    queueMicrotask(() => void this.#work());
  }

  #tick(): void {
    if (!this.budget.firstWrite) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
      return;
    }
    for (const log of this.#logs) for (const cursor of log.cursors) cursor.noteWait(TICK, PATIENCE);
  }

  get #isCrowded(): boolean {
    return this.budget.firstWrite !== undefined || this.budget.used > this.budget.limit / 2;
  }

  async #work(): Promise<void> {
    try {
      while (this.#isCrowded) {
        const victims = this.#chooseVictims();
        const hoarder = victims.length === 0 ? this.budget.hoarder() : undefined;
        if (victims.length === 0 && !hoarder) break;
        await hoarder?.flush();
        while (victims.length > 0 && this.#isCrowded) await this.#spill(this.#takeBatch(victims));
      }
      this.#isWorking = false;
    } catch (error) {
      // Nothing is lost, so only the write that needed the room has to fail. The next in line gets a try of its own.
      this.budget.firstWrite?.holder.denied(asExchangeError(error));
      this.#isWorking = false;
      this.relieve();
    }
  }

  /** The logs that have something to spill, by owner; those with the most are last. */
  #chooseVictims(): TableLog[] {
    const sized = Array.from(this.#candidates, (log) => ({log, bytes: log.spillableBytes}));
    for (const {log, bytes} of sized) if (bytes === 0) this.#candidates.delete(log);
    const byOwner = new Map<Shelf, TableLog[]>();
    for (const {log} of sized.filter(({bytes}) => bytes > 0).sort((a, b) => b.bytes - a.bytes)) {
      if (!byOwner.get(log.shelf)?.push(log)) byOwner.set(log.shelf, [log]);
    }
    return [...byOwner.values()].flat().reverse();
  }

  /** Takes logs of one owner from the end of `victims`, but leaves the last if it has more. */
  #takeBatch(victims: TableLog[]): Portion[] {
    const portions: Portion[] = [];
    const {shelf} = victims[victims.length - 1];
    let room = this.#batchBytes;
    while (room > 0 && victims.at(-1)?.shelf === shelf) {
      const log = victims[victims.length - 1];
      const entries: Entry[] = [];
      for (const entry of log.spillable()) {
        entries.push(entry);
        const cost = costOf(entry);
        if (cost > 0 && (room -= Math.max(cost, this.#batchBytes / BATCH_TABLES)) <= 0) break;
      }
      if (room > 0) victims.pop();
      if (entries.every((entry) => costOf(entry) === 0)) continue;
      portions.push({log, first: log.firstResident, entries});
      log.spillMark = Math.max(log.spillMark, log.firstResident + entries.length);
    }
    return portions;
  }

  /** The host has room for as much again as the budget, for tables from a device. */
  async #spill(portions: Portion[]): Promise<void> {
    if (portions.length === 0) return;
    const entries = portions.flatMap((portion) => portion.entries).filter((entry) => !holdingOf(entry).isParked);
    const fitsOnHost = this.#parkedBytes + sum(entries, costOf) <= this.budget.limit;
    const to = fitsOnHost && entries.every((entry) => holdingOf(entry).block.device) ? 'host' : 'disk';
    const {shelf} = portions[0].log;
    const moved = to === 'host' ? entries : portions.flatMap((portion) => portion.entries);
    await (to === 'host' ? park(portions) : writeOut(shelf, portions));
    publishSpill(() => ({owner: shelf.ledger.label, bytes: sum(moved, ({bytes}) => bytes), to}));
  }
}
