import {tableFromArrays} from 'apache-arrow';
import {ExternalSort} from '../exchange/external-sort.js';
import {Reader, type ReaderSettings, type ReadOptions} from '../exchange/reader.js';
import {Spool} from '../exchange/spool.js';
import {broadcast, Scheme} from '../partition/partitioning.js';
import {rangesFrom, Sampler, sampleSizeFor} from '../partition/sample.js';
import type {Order} from '../partition/sort-keys.js';
import type {Store} from '../store/store.js';
import {InboxStream} from '../stream/table-stream.js';
import {concat} from '../table/concat.js';
import {AS_SLICE, asInput, slicesOf, type TableInput, type Tables} from '../table/inputs.js';
import type {PackedTable} from '../table/packed-table.js';
import {type Packed, sharePacked} from '../table/packed.js';
import {Shape} from '../table/shape.js';
import {packedSlice, schemaSlice} from '../table/slice.js';
import type {Communicator} from '../transport/communicator.js';
import {sum} from '../util/sizes.js';
import type {StepName} from './meetings.js';

export interface Step {
  input: Tables;
  scheme: Scheme;
  options: ReadOptions;
  /** What the ranks compare, to notice calls that differ. */
  signature: string;
  settings?: ReaderSettings;
  /** Tells the steps of one call apart. The first has none, so that it meets whatever the other ranks have called. */
  name?: StepName;
  onSpill?: (bytes: number) => void;
}

export interface SortHost {
  node: Communicator;
  rank: number;
  size: number;
  store: Store;
  label: string;
  /** `sent` resolves once the step has no more use for its input. */
  start(step: Step): {reader: Reader; sent: Promise<void>};
}

/**
 * One rank's part in a sort. It sets its input aside and samples it; the ranks agree on a sampling rate, pool their
 * samples, and shuffle by the ranges that those give; then each sorts what it got. All three exchanges open at once and
 * wait for their inputs, so that a failure at any point reaches every rank.
 */
export class GroupSort {
  readonly result: Reader;
  readonly #spool: Spool;
  readonly #sampler: Sampler;
  readonly #signature: string;
  readonly #onSpill = (bytes: number): void => this.result.inbox.meter.spill(bytes);

  constructor(
    private readonly host: SortHost,
    input: Tables,
    private readonly order: Order,
    private readonly options: ReadOptions,
  ) {
    this.result = new Reader(host.node, options);
    this.#spool = this.#newSpool();
    this.#sampler = new Sampler(order, sampleSizeFor(host.size));
    this.#signature = `a sort by ${JSON.stringify(order)}`;

    const counts = this.#gather(this.#stage(input));
    const sample = this.#gather(this.#offerSample(counts), 'sample');
    this.#sortShare(this.#shuffle(sample));
  }

  #newSpool(): Spool {
    return new Spool(this.host.store, this.host.label, this.#onSpill);
  }

  #gather(input: Tables, name?: StepName): Promise<PackedTable> {
    const {reader} = this.host.start({
      input,
      name,
      scheme: Scheme.of(broadcast(this.host.size)),
      options: {signal: this.options.signal, memory: 'host'},
      signature: this.#signature,
      settings: {outlastsClose: true},
    });
    const gathered = concat(new InboxStream(reader));
    gathered.catch((error: unknown) => {
      this.result.fail(error);
      this.#spool.close(error);
    });
    return gathered;
  }

  async *#stage(input: Tables): AsyncGenerator<TableInput, void> {
    for await (const slice of slicesOf(input, {trims: true})) {
      if (slice.device) this.result.noteSource('device');
      await this.#spool.add(slice);
      await this.#sampler.add(slice);
    }
    await this.#spool.flush();
    yield tableFromArrays({rows: Float64Array.of(this.#sampler.rows), rate: Float64Array.of(this.#sampler.rate)});
  }

  /** At one rate on all ranks, so that each counts for as much as it has rows. */
  async *#offerSample(counts: Promise<PackedTable>): AsyncGenerator<TableInput, void> {
    const ranks = (await counts).toArrow().toArray() as unknown as {rows: number; rate: number}[];
    const wanted = sampleSizeFor(this.host.size) / sum(ranks, ({rows}) => rows);
    await this.#sampler.thinTo(ranks.reduce((least, {rate}) => Math.min(least, rate), wanted));
    for (const table of this.#sampler.tables) yield asInput(packedSlice(table));
  }

  #shuffle(sample: Promise<PackedTable>): Reader {
    const {host, order} = this;
    const spool = this.#spool;
    let ranges: Scheme;
    async function* staged(): AsyncGenerator<TableInput, void> {
      const keys = await sample;
      ranges = await rangesFrom(keys[AS_SLICE](), order, host.size).finally(() => keys.dispose());
      if (spool.shape) yield asInput(schemaSlice(spool.shape));
      for (let table; (table = await spool.next());) {
        try {
          yield asInput(packedSlice(table));
        } finally {
          table.block.release();
        }
      }
    }
    const {reader, sent} = host.start({
      name: 'rows',
      input: staged(),
      scheme: new Scheme(host.size, 'range', 'rows', (shape) => ranges.placement(shape)),
      options: {signal: this.options.signal, memory: this.options.memory},
      settings: {feeds: {reader: this.result, share: 0.25}},
      signature: this.#signature,
      onSpill: this.#onSpill,
    });
    void sent.then(() => spool.close());
    void Promise.allSettled([sample]).then(() => this.#sampler.clear());
    return reader;
  }

  #sortShare(shuffled: Reader): void {
    const {result, host} = this;
    const sorter = new ExternalSort(this.order, result.buffer.part(0.75), () => this.#newSpool());
    async function* arrivals(): AsyncGenerator<Packed, void> {
      const stream = new InboxStream(shuffled);
      result.inbox.agreeOn(Shape.of(await stream.schema()));
      for await (const table of stream) {
        const packed = sharePacked(table[AS_SLICE]().packed as Packed);
        table.dispose();
        yield packed;
      }
    }
    async function* sorted(): AsyncGenerator<Packed, void> {
      for await (const table of sorter.sort(arrivals())) {
        result.inbox.meter.countTable(table);
        yield {...table, partition: host.rank};
      }
    }
    result.fillWith(sorted());
    void result.inbox.over.then(() => {
      shuffled.close();
      sorter.stop();
    });
  }
}
