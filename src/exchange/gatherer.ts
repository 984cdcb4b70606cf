import {callNative} from '../native/addon.js';
import type {Device} from '../native/device.js';
import {flattenForNow} from '../native/flat-inputs.js';
import type {ArenaHandle, BuilderHandle, NativePlacement} from '../native/types.js';
import type {Meter} from '../stream/stats.js';
import {toJob} from '../table/kernel.js';
import {outcomeOf} from '../table/outcome.js';
import {overheadBytes, type Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import type {Slice} from '../table/slice.js';

/** The rows of small writes, copied into a few tables until there are enough for a run. */
export class Gatherer {
  rows = 0;
  /** The bytes of the rows, which `meter` counts. */
  bytes = 0;
  #tables: Packed[] = [];
  #costOfTables = 0;
  #builder: BuilderHandle | undefined;
  /** The table that is growing in place. */
  #open: {capacity: number; bytes: number} | undefined;

  /** `check` is a placement that may refuse a row. */
  constructor(
    private readonly shape: Shape,
    private readonly check: NativePlacement | undefined,
    private readonly meter: Meter,
  ) {}

  /** The memory that it holds. */
  get cost(): number {
    return this.#costOfTables + (this.#open?.capacity ?? 0);
  }

  get hasOpenTable(): boolean {
    return this.#open !== undefined;
  }

  get device(): Device | undefined {
    return this.#tables.at(0)?.block.device;
  }

  /**
   * Copies `slice`, which is on the host and has no dictionary, to the end of the open table, if it fits there. Without an
   * open table, it starts one with room for `capacity` bytes, in `arena` if it can.
   */
  append(slice: Slice, capacity = 0, arena?: ArenaHandle): boolean {
    const {words, objects} = flattenForNow(slice);
    const bytes = callNative((native) => {
      this.#builder ??= native.createBuilder(toJob(this.shape, [], {placement: this.check}));
      return native.appendRows(this.#builder, words, objects, capacity, arena);
    });
    if (bytes < 0) return false;
    (this.#open ??= {capacity, bytes: 0}).bytes += bytes;
    this.#count(slice.rows, bytes);
    return true;
  }

  closeTable(): void {
    const [open, builder] = [this.#open, this.#builder];
    if (!open || !builder) return;
    this.#open = undefined;
    const words = callNative((native) => native.finishTable(builder));
    const [table] = outcomeOf(this.shape, words).pieces;
    this.#count(-table.rows, -open.bytes);
    this.push(table);
  }

  /** Takes over `table`. */
  push(table: Packed): void {
    this.closeTable();
    this.#tables.push(table);
    this.#costOfTables += table.block.byteLength + overheadBytes(this.shape);
    this.#count(table.rows, table.block.byteLength);
  }

  /** The caller takes over the tables, and their bytes in the meter. */
  takeAll(): Packed[] {
    this.closeTable();
    this.rows = this.bytes = this.#costOfTables = 0;
    return this.#tables.splice(0);
  }

  #count(rows: number, bytes: number): void {
    this.rows += rows;
    this.bytes += bytes;
    this.meter.buffer(bytes);
  }
}
