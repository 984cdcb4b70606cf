import type {Block} from '../native/block.js';
import type {Loan, TableFacts} from '../stream/sender.js';
import {overheadBytes} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {Holding, residentCost} from './entry.js';
import type {Cells} from './number-queue.js';
import type {Extent, SpillFile} from './spill-file.js';
import type {FileSeries, SpillSpace} from './spill-space.js';
import type {Store} from './store.js';
import type {TableLog} from './table-log.js';

/** Hears where an owner's bytes are. */
export interface Ledger {
  readonly label: string;
  /** Negative when they leave memory. */
  buffered(partition: number, bytes: number): void;
  spilled(partition: number, bytes: number): void;
}

/** One owner's part of a store: what the logs of an output share. */
export class Shelf {
  readonly #files: FileSeries = [];

  constructor(
    private readonly store: Store,
    readonly ledger: Ledger,
  ) {}

  get space(): SpillSpace {
    return this.store.space;
  }

  get cells(): Cells {
    return this.store.cells;
  }

  /** Counts a table that comes into memory, without waiting, or with a `sign` of -1 one that leaves it. */
  account(shape: Shape, partition: number, bytes: number, sign: 1 | -1): void {
    this.ledger.buffered(partition, sign * bytes);
    this.store.budget.adjust(sign * residentCost(shape, bytes));
  }

  /** Takes over `block`, which has been accounted for. */
  hold(block: Block, shape: Shape, partition: number): Holding {
    return new Holding(block, false, () => this.account(shape, partition, block.byteLength, -1));
  }

  /** Takes over `block`, a copy on the host of a table that leaves its device. */
  park(block: Block, shape: Shape): Holding {
    const cost = residentCost(shape, block.byteLength);
    this.store.spiller?.countParked(cost);
    return new Holding(block, true, () => this.store.spiller?.countParked(-cost));
  }

  load(extent: Extent, {partition, shape}: TableFacts, isWanted: () => boolean): Loan {
    const buffered = (bytes: number): void => this.ledger.buffered(partition, bytes);
    return this.store.loader.load(extent, overheadBytes(shape), buffered, isWanted);
  }

  /** The caller must let it go. */
  fileForWriting(): SpillFile {
    return this.space.forWriting(this.#files);
  }

  noteChange(log: TableLog): void {
    this.store.spiller?.consider(log);
  }
}
