import {asExchangeError, type ExchangeError} from '../errors.js';
import type {Block} from '../native/block.js';
import {Cursor} from '../store/cursor.js';
import type {TableLog} from '../store/table-log.js';
import type {Parcel} from '../stream/sender.js';
import type {Packed} from '../table/packed.js';
import type {Destination} from './destination.js';

export interface DealerHost {
  /** Takes over `table`, which was `parcel`'s. */
  assign(table: Packed, parcel: Parcel): void;
  /** Whether `isDoneWith()` may have changed for readers that are not asking. */
  ranOut(): void;
  failed(error: ExchangeError): void;
}

/** Under `arbitrary`: moves each table from a common log to that of whichever reader has nothing. */
export class Dealer {
  readonly #cursor: Cursor;
  /** In the order in which they asked. */
  readonly #asking = new Set<Destination>();
  /** Those whose table is on its way from disk. */
  readonly #expecting = new Set<Destination>();
  readonly #present = new Set<Destination>();

  constructor(
    readonly log: TableLog,
    private readonly host: DealerHost,
  ) {
    this.#cursor = new Cursor(log, {ready: () => this.deal(), failed: (error) => host.failed(error)});
  }

  isDoneWith(destination: Destination): boolean {
    return this.#cursor.isAtEnd && !this.#expecting.has(destination);
  }

  ask(destination: Destination): void {
    if (!this.#expecting.has(destination)) this.#asking.add(destination);
    this.deal();
  }

  /** A reader has come or gone. */
  update(destination: Destination): void {
    this.#asking.delete(destination);
    if (destination.hasReader) this.#present.add(destination);
    else this.#present.delete(destination);
    this.#cursor.setPresent(this.#present.size > 0);
  }

  deal(): void {
    for (const destination of this.#asking) {
      const parcel = this.#cursor.next();
      if (!parcel) return;
      this.#asking.delete(destination);
      this.#give(parcel, destination);
      if (this.#cursor.isAtEnd) queueMicrotask(() => this.host.ranOut());
    }
  }

  close(): void {
    this.#cursor.close();
  }

  #give(parcel: Parcel, destination: Destination): void {
    const loan = parcel.take();
    const {shape, header, rows} = parcel.table;
    const assign = (block: Block): void => {
      // Before it is accounted for again, so that it is never counted twice.
      loan.gone();
      this.#expecting.delete(destination);
      this.host.assign({shape, header, rows, block, partition: destination.index}, parcel);
    };
    if (!(loan.block instanceof Promise)) return assign(loan.block);
    this.#expecting.add(destination);
    loan.block.then(assign, (error: unknown) => {
      loan.gone();
      this.host.failed(asExchangeError(error));
    });
  }
}
