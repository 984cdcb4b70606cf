import type {ExchangeError} from '../errors.js';
import type {Device} from '../native/device.js';
import type {ArenaHandle} from '../native/types.js';
import type {Scheme} from '../partition/partitioning.js';
import type {Account} from '../store/budget.js';
import type {Owner} from '../store/owner.js';
import {RunLog} from '../store/run-log.js';
import type {Store} from '../store/store.js';
import type {Transit} from '../store/transit.js';
import {MAX_OFFERS} from '../stream/limits.js';
import {type ExchangeStats, type Meter, PartitionMeters} from '../stream/stats.js';
import {PIECE_WORDS, type Run, runOfOne} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {sum} from '../util/sizes.js';
import {Dealer} from './dealer.js';
import {type Assignment, Destination, type DestinationHost} from './destination.js';

export interface FanOutOptions {
  label: string;
  scheme: Scheme;
  /** What readers compare between their sources. */
  signature: string;
  /** Partition p goes to reader p % readers. */
  readers: number;
  retain?: boolean;
  store: Store;
  account: Account;
  meter: Meter;
  onSpill?: (bytes: number) => void;
  /** A reader has been granted everything so far. */
  readerWaits(): void;
  /** The first reader has come, or the last has gone. */
  readersChanged(): void;
  /** Every partition has been read to its end or given up, at least once. */
  delivered(): void;
  settled(destination: Destination, error?: ExchangeError): void;
}

/** Keeps an output's runs in a log for its readers, with a bucket for each reader, or one for all. */
export class FanOut implements DestinationHost {
  readonly destinations: readonly Destination[];
  readonly partitioning: string;
  readonly log: RunLog;
  readonly transit: Transit;
  /** A table that is offered is spoken for, so under `arbitrary` a reader without room must not be offered many. */
  readonly window: number;
  shape: Shape | undefined;
  retains: boolean;
  /** By partition. Those of a broadcast share one. */
  readonly #meters: PartitionMeters;
  readonly #dealer: Dealer | undefined;
  readonly #present = new Set<Destination>();
  readonly #arenas = new Map<number, ArenaHandle>();
  #undelivered: number;
  #ended = false;
  #unsettled: number;

  constructor(private readonly options: FanOutOptions) {
    const {label, scheme, readers, store, account, meter} = options;
    const isBroadcast = scheme.spread === 'all';
    this.partitioning = options.signature;
    this.transit = store.transit;
    this.retains = options.retain ?? false;

    this.#meters = new PartitionMeters(isBroadcast ? 1 : scheme.count);
    const spilled = (bytes: number): void => {
      meter.spill(bytes);
      options.onSpill?.(bytes);
    };
    const joined = (partition: number, tables: number, bytes: number): void => {
      // The readers of a broadcast may each have the pieces joined differently.
      if (isBroadcast && scheme.count > 1) return;
      meter.count(0, -tables, -bytes);
      this.#meters.count(partition, 0, -tables, -bytes);
    };
    const owner: Owner = {label, account, meter, files: [], spilled};
    const buckets = isBroadcast ? 1 : readers;
    this.log = new RunLog({...owner, partitions: this.#meters, joined}, buckets, store.spiller.consider);
    this.#dealer = scheme.spread === 'any' ? this.#makeDealer(owner) : undefined;
    this.window = this.#dealer ? 1 : MAX_OFFERS;
    this.destinations = Array.from({length: readers}, (_, index) => new Destination(index, this));
    this.#undelivered = this.#unsettled = readers;
    if (this.retains) for (const bucket of this.log.buckets) this.log.expect(bucket);
  }

  /** How the pieces of a run should be grouped. Those that are dealt out one by one are not. */
  get buckets(): number | undefined {
    return this.#dealer ? undefined : this.log.buckets.length;
  }

  /** By bucket, the arenas of the readers that are there, unless some other reader may get the same pieces. */
  get arenas(): ReadonlyMap<number, ArenaHandle> | undefined {
    const {spread, count} = this.options.scheme;
    return !this.retains && (spread === 'rows' || (spread === 'all' && count === 1)) ? this.#arenas : undefined;
  }

  get hasReader(): boolean {
    return this.#present.size > 0;
  }

  get hasWaitingReader(): boolean {
    for (const destination of this.#present) if (destination.isWaiting) return true;
    return false;
  }

  get isSettled(): boolean {
    return this.#unsettled === 0;
  }

  /** Counted down from all the rows, since some may not have been given a partition yet. */
  get undeliveredRows(): number {
    const {scheme, readers, meter} = this.options;
    if (!this.destinations.some(({isOwed}) => isOwed)) return 0;
    let {rows} = meter.read();
    for (let p = 0; scheme.spread !== 'all' && p < scheme.count; p++)
      if (!this.destinations[p % readers].isOwed) rows -= this.#meters.read(p).rows;
    return Math.max(rows, 0);
  }

  setShape(shape: Shape): void {
    this.shape = shape;
    this.#pumpAll();
  }

  /** Takes over `run`. */
  emit(run: Run): void {
    const bytes = sum(run.blocks, ({byteLength}) => byteLength);
    this.options.meter.count(0, run.index.length / PIECE_WORDS, bytes);
    if (!this.#dealer) return this.#file(run);
    this.#dealer.log.append(run);
    this.#dealer.deal();
  }

  end(): void {
    this.#ended = true;
    this.#pumpAll();
  }

  stopRetaining(): void {
    if (!this.retains) return;
    this.retains = false;
    for (const bucket of this.log.buckets) this.log.stopExpecting(bucket);
  }

  /** Drops everything, and tells the readers why. */
  lose(error: ExchangeError): void {
    this.stopRetaining();
    for (const destination of this.destinations) destination.lose(error);
  }

  partitionStats(): ExchangeStats[] {
    return Array.from({length: this.options.scheme.count}, (_, p) => this.#meters.read(p % this.#meters.length));
  }

  /** The partition that holds the most, and whether anyone is reading it. */
  fullest(): {partition: number; bytes: number; peer: string | undefined} {
    const {scheme, meter} = this.options;
    const sizes = Array.from({length: this.#meters.length}, (_, p) => this.#meters.read(p).bufferedBytes);
    const largest = sizes.reduce((best, size, p) => (size > sizes[best] ? p : best), 0);
    const slowest = (): number =>
      this.destinations.reduce((worst, next) => (next.backlog > worst.backlog ? next : worst)).index;
    const partition = scheme.spread === 'all' ? slowest() : largest;
    const {hasReader, peer} = this.destinations[partition % this.destinations.length];
    const bytes = scheme.spread === 'rows' ? sizes[partition] : meter.bufferedBytes;
    return {partition, bytes, peer: hasReader ? peer : undefined};
  }

  assignmentsOf({index}: Destination): Assignment[] {
    const {scheme, readers} = this.options;
    const {buckets} = this.log;
    if (scheme.spread !== 'all') return [{bucket: buckets[index], partition: this.#dealer && index}];
    const copies = Math.max(Math.ceil((scheme.count - index) / readers), 0);
    return Array.from({length: copies}, (_, i) => ({bucket: buckets[0], partition: index + i * readers}));
  }

  isExhausted(destination: Destination): boolean {
    return this.#ended && (this.#dealerFor(destination)?.isDoneWith(destination) ?? true);
  }

  ranOut(destination: Destination): void {
    this.#dealerFor(destination)?.ask(destination);
    if (destination.isWaiting) this.options.readerWaits();
  }

  changed(destination: Destination): void {
    const hadReader = this.hasReader;
    if (destination.hasReader) this.#present.add(destination);
    else this.#present.delete(destination);
    if (destination.arena) this.#arenas.set(destination.index, destination.arena);
    else this.#arenas.delete(destination.index);
    this.#dealerFor(destination)?.update(destination);
    if (this.hasReader !== hadReader) this.options.readersChanged();
  }

  delivered(): void {
    if (--this.#undelivered === 0) this.options.delivered();
  }

  settled(destination: Destination, error?: ExchangeError): void {
    if (--this.#unsettled === 0) this.#dealer?.close();
    this.options.settled(destination, error);
  }

  #file(run: Run, origin?: Device): void {
    const grown = this.log.append(run, origin);
    if (this.options.scheme.spread === 'all') this.#pumpAll();
    else for (const {number} of grown) this.destinations[number].pump();
  }

  /** The dealer's log has no figures by partition, since its tables belong to none yet. */
  #makeDealer(owner: Owner): Dealer {
    return new Dealer(new RunLog(owner, 1, this.options.store.spiller.consider), {
      transit: this.transit,
      assign: (body, {index}, origin) => this.#file(runOfOne(this.shape as Shape, body, index), origin),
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
    for (const destination of this.#present) destination.pump();
  }
}
