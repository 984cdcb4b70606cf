import type {ExchangeError} from '../errors.js';
import type {Scheme} from '../partition/partitioning.js';
import {Shelf} from '../store/shelf.js';
import type {Store} from '../store/store.js';
import {TableLog} from '../store/table-log.js';
import {windowFor} from '../stream/sender.js';
import {type ExchangeStats, type Meter, PartitionMeters} from '../stream/stats.js';
import type {Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {Dealer} from './dealer.js';
import {Destination, type DestinationHost, type Share} from './destination.js';

export interface FanOutOptions {
  label: string;
  scheme: Scheme;
  /** What readers compare between their sources. */
  signature: string;
  /** Partition p goes to reader p % readers. */
  readers: number;
  retain?: boolean;
  store: Store;
  meter: Meter;
  onSpill?: (bytes: number) => void;
  hungry(): void;
  /** Every partition has been read to its end or given up, at least once. */
  delivered(): void;
  settled(destination: Destination, error?: ExchangeError): void;
}

/** Under `arbitrary`, the partition of a table that has no reader yet. */
const UNASSIGNED = -1;

/** Files an output's finished tables in logs for its readers: one log for each reader, or one for all. */
export class FanOut implements DestinationHost {
  readonly destinations: readonly Destination[];
  readonly partitioning: string;
  /** An announced table is spoken for, so under `arbitrary` a reader without room must not be offered many. */
  window = 1;
  shape: Shape | undefined;
  retains: boolean;
  /** By partition. Those of a broadcast share one. */
  readonly #meters: PartitionMeters;
  readonly #logs: readonly TableLog[];
  readonly #dealer: Dealer | undefined;
  #undelivered: number;
  #ended = false;
  #unsettled: number;

  constructor(private readonly options: FanOutOptions) {
    const {scheme, readers, meter} = options;
    const isBroadcast = scheme.spread === 'all';
    this.partitioning = options.signature;
    this.retains = options.retain ?? false;

    this.#meters = new PartitionMeters(isBroadcast ? 1 : scheme.count);
    const shelf = new Shelf(options.store, {
      label: options.label,
      buffered: (partition, bytes) => {
        meter.buffer(bytes);
        if (partition !== UNASSIGNED) this.#meters.buffer(partition, bytes);
      },
      spilled: (partition, bytes) => {
        meter.spill(bytes);
        if (partition !== UNASSIGNED) this.#meters.spill(partition, bytes);
        options.onSpill?.(bytes);
      },
    });
    this.#logs = Array.from({length: isBroadcast ? 1 : readers}, () => new TableLog(shelf));
    this.#dealer = scheme.spread === 'any' ? this.#makeDealer(shelf) : undefined;
    this.destinations = Array.from({length: readers}, (_, index) => new Destination(index, this));
    this.#undelivered = this.#unsettled = readers;
    if (this.retains) for (const log of this.#logs) log.expect();
  }

  get isSettled(): boolean {
    return this.#unsettled === 0;
  }

  setShape(shape: Shape): void {
    this.shape = shape;
    if (!this.#dealer) this.window = windowFor(shape);
    this.#pumpAll();
  }

  /** Takes over `table`. */
  emit(table: Packed): void {
    this.options.meter.count(0, 1, table.block.byteLength);
    if (!this.#dealer) return this.#file(table);
    this.#dealer.log.append({...table, partition: UNASSIGNED});
    this.#dealer.deal();
  }

  end(): void {
    this.#ended = true;
    this.#pumpAll();
  }

  stopRetaining(): void {
    if (!this.retains) return;
    this.retains = false;
    for (const log of this.#logs) log.stopExpecting();
  }

  /** Drops everything, and tells the readers why. */
  lose(error: ExchangeError): void {
    this.stopRetaining();
    for (const destination of this.destinations) destination.lose(error);
  }

  partitionStats(): ExchangeStats[] {
    return Array.from({length: this.options.scheme.count}, (_, p) => this.#meters.read(p % this.#meters.count));
  }

  /** The partition that holds the most, and whether anyone is reading it. */
  fullest(): {partition: number; bytes: number; peer: string | undefined} {
    const {scheme, meter} = this.options;
    const sizes = Array.from({length: this.#meters.count}, (_, p) => this.#meters.read(p).bufferedBytes);
    const largest = sizes.reduce((best, size, p) => (size > sizes[best] ? p : best), 0);
    const slowest = (): number =>
      this.destinations.reduce((worst, next) => (next.backlog > worst.backlog ? next : worst)).index;
    const partition = scheme.spread === 'all' ? slowest() : largest;
    const {hasReader, peer} = this.destinations[partition % this.destinations.length];
    const bytes = scheme.spread === 'rows' ? sizes[partition] : meter.bufferedBytes;
    return {partition, bytes, peer: hasReader ? peer : undefined};
  }

  sharesOf({index}: Destination): Share[] {
    const {scheme, readers} = this.options;
    if (scheme.spread !== 'all') return [{log: this.#logs[index]}];
    const copies = Math.max(Math.ceil((scheme.count - index) / readers), 0);
    return Array.from({length: copies}, (_, i) => ({log: this.#logs[0], partition: index + i * readers}));
  }

  isExhausted(destination: Destination): boolean {
    return this.#ended && (this.#dealerFor(destination)?.isDoneWith(destination) ?? true);
  }

  hungry(destination: Destination): void {
    this.#dealerFor(destination)?.ask(destination);
    if (destination.isHungry) this.options.hungry();
  }

  changed(destination: Destination): void {
    this.#dealerFor(destination)?.update(destination);
  }

  delivered(): void {
    if (--this.#undelivered === 0) this.options.delivered();
  }

  settled(destination: Destination, error?: ExchangeError): void {
    if (--this.#unsettled === 0) this.#dealer?.close();
    this.options.settled(destination, error);
  }

  #file(table: Packed, origin = table.block.device): void {
    this.#meters.countTable(table);
    this.#logs[table.partition % this.#logs.length].append(table, origin);
    if (this.options.scheme.spread === 'all') this.#pumpAll();
    else this.destinations[table.partition % this.destinations.length].pump();
  }

  #makeDealer(shelf: Shelf): Dealer {
    return new Dealer(new TableLog(shelf), {
      assign: (table, parcel) => this.#file(table, parcel.table.origin),
      ranOut: () => (this.#ended ? this.#pumpAll() : undefined),
      // The table was nobody's yet, so no reader can be sure of its rows.
      failed: (error) => this.lose(error),
    });
  }

  /** A rank beyond the last partition is dealt nothing. */
  #dealerFor({index}: Destination): Dealer | undefined {
    return index < this.options.scheme.count ? this.#dealer : undefined;
  }

  #pumpAll(): void {
    for (const destination of this.destinations) destination.pump();
  }
}
