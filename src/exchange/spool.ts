import {about, failure} from '../errors.js';
import {Scheme, single} from '../partition/partitioning.js';
import {Cursor} from '../store/cursor.js';
import {Shelf} from '../store/shelf.js';
import type {Store} from '../store/store.js';
import {TableLog} from '../store/table-log.js';
import {Meter} from '../stream/stats.js';
import type {Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {conform, type Slice} from '../table/slice.js';
import {Deferred} from '../util/async.js';
import {Batcher, type BatcherHost} from './batcher.js';

/** Rows on the host that are set aside in a store, which spills them when it must, and read back once, in order. */
export class Spool {
  readonly #meter = new Meter();
  readonly #log: TableLog;
  /** Never present, so that nothing waits for it. */
  readonly #cursor: Cursor;
  readonly #host: BatcherHost;
  #batcher: Batcher | undefined;
  #ready: Deferred | undefined;
  #closed: {reason: unknown} | undefined;

  constructor(store: Store, label: string, onSpill: (bytes: number) => void) {
    const meter = this.#meter;
    const close = (error: unknown): void => this.close(about(label, error));
    this.#log = new TableLog(
      new Shelf(store, {label, buffered: (_, bytes) => meter.buffer(bytes), spilled: (_, bytes) => onSpill(bytes)}),
    );
    this.#cursor = new Cursor(this.#log, {ready: () => this.#ready?.resolve(), failed: close});

    this.#host = {
      budget: store.budget,
      meter,
      emit: (table) => this.#log.append(table),
      hasHungryReader: () => false,
      isStarving: () => false,
      fullest: () => ({bytes: meter.bufferedBytes, description: `${label}, which is sorting`}),
      gatheredBytes: () => this.#batcher?.gatheredBytes ?? 0,
      flush: () => this.end().catch(close),
      denied: close,
      failed: close,
    };
    store.budget.holders.add(this.#host);
  }

  /** That of the first slice. */
  get shape(): Shape | undefined {
    return this.#batcher?.shape;
  }

  /** One call at a time. */
  async add(slice: Slice): Promise<void> {
    this.#throwIfClosed();
    const {shape} = slice;
    this.#batcher ??= new Batcher(shape, Scheme.of(single()).placement(shape), this.#host);
    await this.#batcher.add(conform(slice, this.#batcher.shape));
  }

  async end(): Promise<void> {
    await this.#batcher?.flush();
  }

  /** After `end()`: the next table, which is the caller's and no longer counts against the store. */
  async next(): Promise<Packed | undefined> {
    for (;;) {
      this.#throwIfClosed();
      if (this.#cursor.isAtEnd) return void this.close();
      const parcel = this.#cursor.next();
      if (!parcel) {
        await (this.#ready = new Deferred()).promise;
        continue;
      }
      const {shape, header, rows, partition} = parcel.table;
      const loan = parcel.take();
      try {
        return {shape, header, rows, partition, block: await loan.block};
      } finally {
        loan.gone();
      }
    }
  }

  /** Drops the rows, and makes every call throw `reason`. */
  close(reason: unknown = failure('CLOSED', 'the rows are no longer wanted')): void {
    if (this.#closed) return;
    this.#closed = {reason};
    this.#batcher?.stop(reason);
    this.#cursor.close();
    this.#host.budget.holders.delete(this.#host);
    this.#ready?.resolve();
  }

  #throwIfClosed(): void {
    if (this.#closed) throw this.#closed.reason;
  }
}
