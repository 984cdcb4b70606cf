import type {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {Loan} from '../stream/sender.js';
import type {Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import type {Cursor} from './cursor.js';
import {type Entry, Holding, holdingOf} from './entry.js';
import {Roots, type SpillRecord} from './records.js';
import {Residents} from './residents.js';
import type {Shelf} from './shelf.js';
import type {Extent} from './spill-file.js';

const NO_CURSORS: ReadonlySet<Cursor> = new Set();

/**
 * Tables in order, numbered from 0, each kept until every cursor has passed it and no more cursors are expected. The
 * oldest may be on disk; the rest are in memory.
 */
export class TableLog {
  /** Cover the tables from `start` up to `firstResident`. */
  readonly records: Roots;
  /** The number of the oldest table that is kept. */
  start = 0;
  /** No table from this one on has been spilled, or is being. */
  spillMark = 0;
  /** How many cursors hold no table back from being spilled. */
  cursorsBehind = 0;
  readonly #residents: Residents;
  #cursors: Set<Cursor> | undefined;
  #cursorsAtStart = 0;
  #expected = 0;

  constructor(readonly shelf: Shelf) {
    this.records = new Roots(shelf);
    this.#residents = new Residents(shelf);
  }

  get cursors(): ReadonlySet<Cursor> {
    return this.#cursors ?? NO_CURSORS;
  }

  get shape(): Shape | undefined {
    return this.#residents.shape;
  }

  /** The number of the oldest table in memory. */
  get firstResident(): number {
    return this.#residents.first;
  }

  /** The number of the next table to come. */
  get end(): number {
    return this.#residents.end;
  }

  /** Whether some table might be spillable without a cursor moving or falling behind. */
  get maySpill(): boolean {
    return this.firstResident < this.end && (this.#expected > 0 || this.cursorsBehind > 0);
  }

  /** What spilling all of `spillable()` would give back to the budget. */
  get spillableBytes(): number {
    return this.#residents.costBefore(this.#endOfSpillable);
  }

  get #endOfSpillable(): number {
    let end = this.end;
    for (const cursor of this.cursors) if (!cursor.isBehind) end = Math.min(end, cursor.position);
    return end;
  }

  /** Takes over `table`, whose block has not been exposed, but only copies its header. */
  append(table: Packed, origin: Device | undefined = table.block.device): void {
    if (this.#expected === 0 && !this.#cursors) return table.block.release();
    this.#residents.push(table, origin);
    this.shelf.noteChange(this);
  }

  residentAt(number: number): Entry | undefined {
    return this.#residents.at(number);
  }

  /** Keeps every table for a cursor that may come, until a matching `stopExpecting()`. None may have been dropped yet. */
  expect(): void {
    this.#expected++;
  }

  stopExpecting(): void {
    if (--this.#expected === 0) this.#trim();
  }

  /** For a new cursor, which is at the first table. */
  add(cursor: Cursor): void {
    (this.#cursors ??= new Set()).add(cursor);
    this.#cursorsAtStart++;
  }

  /** For a cursor: the body of `entry`, which it has just moved past. */
  lendPassed(cursor: Cursor, entry: Entry, number: number): Loan {
    const isLast = this.#leave(number);
    const loan = this.#lend(cursor, entry, isLast && number === this.firstResident);
    if (isLast) this.#trim();
    this.shelf.noteChange(this);
    return loan;
  }

  /** For a cursor that has closed at table `number`. */
  forget(cursor: Cursor, number: number): void {
    this.#cursors?.delete(cursor);
    if (this.#cursors?.size === 0) this.#cursors = undefined;
    if (this.#leave(number)) this.#trim();
    this.shelf.noteChange(this);
  }

  /** The tables in memory that only readers who are behind, or later ones, still need; oldest first. */
  *spillable(): Generator<Entry> {
    const end = this.#endOfSpillable;
    for (let number = this.firstResident; number < end; number++) yield this.#residents.at(number) as Entry;
  }

  /** Takes over `block`, a copy on the host of table `number`. */
  park(number: number, block: Block): void {
    const entry = this.#residents.at(number);
    if (entry) this.#move(entry, this.shelf.park(block, entry.shape));
    else block.release();
  }

  /** The oldest tables that were in memory are now at `bodies`, and `record` lists them. Readers may have moved on. */
  moveToDisk(record: SpillRecord, bodies: readonly Extent[]): void {
    if (record.end <= this.start) return;
    this.records.add(record);
    for (let number; (number = this.firstResident) < record.end;)
      this.#move(this.#residents.shift(), bodies[number - record.first]);
  }

  addIndex(index: SpillRecord): void {
    if (index.end > this.start) this.records.addIndex(index);
  }

  #lend(cursor: Cursor, entry: Entry, isLastUse: boolean): Loan {
    const {place} = entry;
    if (!(place instanceof Holding)) return this.shelf.load(place, entry, () => this.cursors.has(cursor));
    if (!isLastUse) return place.lend();
    this.#residents.shift();
    return place.handOver();
  }

  #move(entry: Entry, place: Holding | Extent): void {
    const old = holdingOf(entry);
    entry.place = place;
    if (!old.isParked) this.shelf.ledger.spilled(entry.partition, entry.bytes);
    old.evict();
  }

  /** Whether the cursor that leaves table `number` was the last to need the oldest table. */
  #leave(number: number): boolean {
    return this.#expected === 0 && number === this.start && --this.#cursorsAtStart === 0;
  }

  #trim(): void {
    this.start = this.end;
    this.#cursorsAtStart = 0;
    for (const {position} of this.cursors) {
      if (position < this.start) [this.start, this.#cursorsAtStart] = [position, 0];
      if (position === this.start) this.#cursorsAtStart++;
    }
    this.records.dropBefore(this.start);
    while (this.firstResident < this.start) holdingOf(this.#residents.shift()).evict();
    this.shelf.noteChange(this);
  }
}
