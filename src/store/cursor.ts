import {asExchangeError, type ExchangeError} from '../errors.js';
import type {Loan, Parcel} from '../stream/sender.js';
import type {Shape} from '../table/shape.js';
import {type Entry, Holding} from './entry.js';
import {readIndex, readTables, type SpillRecord} from './records.js';
import type {TableLog} from './table-log.js';

export interface CursorEvents {
  /** `next()` has something again, after a look at the disk. */
  ready(): void;
  failed(error: ExchangeError): void;
}

/**
 * One reader's place in a log. It learns of tables ahead of taking them, and only taking one ties up its memory. It is
 * behind while it has no reader, and from when that reader stalls until it has taken all that was spilled.
 */
export class Cursor {
  /** The number of the next table to be taken. */
  position = 0;
  #next = 0;
  /** Read from disk, and due next. */
  #entries: Entry[] = [];
  #records: SpillRecord[] = [];
  #state: 'absent' | 'present' | 'closed' = 'absent';
  #isBehind = false;
  #isReading = false;
  #idleTime = 0;

  /** The log must have dropped no table. */
  constructor(
    readonly log: TableLog,
    private readonly events: CursorEvents,
  ) {
    log.add(this);
    this.#setBehind(true);
  }

  get isBehind(): boolean {
    return this.#isBehind;
  }

  /** Whether `next()` has given every table so far. */
  get isAtEnd(): boolean {
    return this.#next === this.log.end;
  }

  setPresent(isPresent: boolean): void {
    if (this.#state === 'closed') return;
    this.#state = isPresent ? 'present' : 'absent';
    this.#noteProgress();
  }

  /** The next table, if that is known now. Parcels must be taken in order, and not after `close()`. */
  next(partition?: number): Parcel | undefined {
    if (this.#isReading || this.isAtEnd || this.#state === 'closed') return undefined;
    const entry = this.#entries.shift() ?? this.log.residentAt(this.#next);
    if (!entry) return void this.#readAhead();
    this.#next++;
    return {
      table: entry,
      partition: partition ?? entry.partition,
      device: entry.place instanceof Holding ? entry.place.block.device : undefined,
      take: () => this.#take(entry),
    };
  }

  /** A write has waited for `time`. A reader that takes nothing for `patience` of such time falls behind. */
  noteWait(time: number, patience: number): void {
    if (this.position < this.log.end && (this.#idleTime += time) >= patience) this.#setBehind(true);
  }

  close(): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    if (this.#isBehind) this.log.cursorsBehind--;
    this.log.forget(this, this.position);
  }

  #take(entry: Entry): Loan {
    const loan = this.log.lendPassed(this, entry, this.position++);
    this.#noteProgress();
    return loan;
  }

  #noteProgress(): void {
    this.#idleTime = 0;
    this.#setBehind(this.#state === 'absent' || this.position < this.log.spillMark);
  }

  #setBehind(isBehind: boolean): void {
    if (isBehind === this.#isBehind) return;
    this.#isBehind = isBehind;
    this.log.cursorsBehind += isBehind ? 1 : -1;
    this.log.shelf.noteChange(this.log);
  }

  async #readAhead(): Promise<void> {
    const {log} = this;
    this.#isReading = true;
    try {
      let record = this.#records.shift() ?? log.records.covering(this.#next);
      while (record.level > 0) {
        this.#records.unshift(...(await readIndex(record, this.#next, log.shelf.space)));
        // Its files may have closed with it.
        if (this.#state === 'closed') return;
        record = this.#records.shift() as SpillRecord;
      }
      this.#entries = (await readTables(record, log.shape as Shape)).slice(this.#next - record.first);
    } catch (error) {
      if (this.#state !== 'closed') this.events.failed(asExchangeError(error));
      return;
    }
    this.#isReading = false;
    if (this.#state !== 'closed') this.events.ready();
  }
}
