import type {Block} from '../native/block.js';
import {Device} from '../native/device.js';
import type {Loan, TableFacts} from '../stream/sender.js';
import {overheadBytes} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import type {Extent} from './spill-file.js';

/** A table in a log. What describes it stays the same when its body moves. */
export interface Entry extends TableFacts {
  place: Holding | Extent;
}

/** A body in memory. It is accounted for until its log and everyone who has borrowed it are done with it. */
export class Holding {
  #holds = 1;

  /** Takes over `block`. A parked one was moved to the host to make room on its device. */
  constructor(
    readonly block: Block,
    readonly isParked: boolean,
    private readonly onFree: () => void,
  ) {}

  lend(): Loan<Block> {
    this.#holds++;
    return {block: this.block.share(), gone: () => this.#letGo()};
  }

  /** In place of `evict()`, for a last reader, who may then have the block without a copy. */
  handOver(): Loan<Block> {
    return {block: this.block, gone: () => this.#letGo()};
  }

  evict(): void {
    this.block.release();
    this.#letGo();
  }

  #letGo(): void {
    if (--this.#holds === 0) this.onFree();
  }
}

/** Of an entry that is in memory. */
export function holdingOf(entry: Entry): Holding {
  return entry.place as Holding;
}

/** What a table with a body of `bytes` counts for while it is in memory. */
export function residentCost(shape: Shape, bytes: number): number {
  return bytes + overheadBytes(shape);
}

/** What spilling it gives back to the budget. */
export function costOf(entry: Entry): number {
  return holdingOf(entry).isParked ? 0 : residentCost(entry.shape, entry.bytes);
}

/** A device or the host as a number, and back. */
export function numberOf(device: Device | undefined): number {
  return device?.number ?? -1;
}

export function deviceOf(number: number): Device | undefined {
  return number < 0 ? undefined : Device.numbered(number);
}
