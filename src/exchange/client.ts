import {type ExchangeError, failure, quote} from '../errors.js';
import {MAX_PARTITIONS} from '../partition/partitioning.js';
import {parseOrder, type SortKey} from '../partition/sort-keys.js';
import type {ExchangeStats, Meter} from '../stream/stats.js';
import {InboxStream, type TableStream} from '../stream/table-stream.js';
import {normalizeAddress} from '../transport/address.js';
import {Communicator} from '../transport/communicator.js';
import type {Hub} from '../transport/hub.js';
import {invalid, requireAmount, requireInteger, requireObject, requireText} from '../util/arguments.js';
import {only, type OptionNames, warnOfUnknown} from '../util/options.js';
import {type Origin, READ_OPTIONS, Reader, type ReadOptions} from './reader.js';
import {type Source, TaskOrigin} from './task-origin.js';

export interface SourceOptions extends ReadOptions {
  partition: number;
  /** How long a producer may take to start. Default: 60,000. */
  openTimeout?: number;
}

export interface ClientOptions extends SourceOptions {
  /** All the sources, if they are known; implies `noMoreSources()`. */
  sources?: readonly Source[];
  /** Makes one sorted stream of sources that are each sorted by these keys. It starts after `noMoreSources()`. */
  mergeBy?: readonly SortKey[];
  /**
   * Gives a source to read in place of one that has failed, or undefined to fail the stream. It is asked only if the
   * failed source has yielded no row.
   */
  retry?: (error: ExchangeError) => Promise<Source | undefined> | Source | undefined;
}

const SOURCE_OPTIONS: OptionNames<SourceOptions> = {...READ_OPTIONS, partition: true, openTimeout: true};
const CLIENT_OPTIONS: OptionNames<ClientOptions> = {...SOURCE_OPTIONS, sources: true, mergeBy: true, retry: true};

/** A source has always passed `mergeBy` and `retry` on to its client, so they are not ignored. */
const ONE_SOURCE_OPTIONS: OptionNames<Omit<ClientOptions, 'sources'> & Source> = {
  ...SOURCE_OPTIONS,
  address: true,
  taskId: true,
  mergeBy: true,
  retry: true,
};

/** One partition of many tasks, read under one budget: an engine's exchange operator. */
export class ExchangeClient extends InboxStream implements TableStream {
  readonly #hub: Hub;
  readonly #reader: Reader;
  readonly #partition: number;
  readonly #openTimeout: number;
  /** Those that failed stay, so that adding one again is still a repeat. */
  readonly #sources = new Map<string, Source & {meter: Meter}>();
  readonly #retry: ClientOptions['retry'];
  #sealed = false;

  constructor(node: Communicator, options: ClientOptions) {
    const hub = Communicator.hubOf(node);
    requireObject('options', options);
    warnOfUnknown('ExchangeClient', options, CLIENT_OPTIONS);
    const mergeBy = options.mergeBy === undefined ? undefined : parseOrder(options.mergeBy);
    if (options.retry !== undefined && typeof options.retry !== 'function')
      throw invalid('retry', 'a function', options.retry);
    const partition = requireInteger('partition', options.partition, 0, MAX_PARTITIONS - 1);
    const openTimeout = requireAmount('openTimeout', options.openTimeout ?? 60_000);
    if (options.sources !== undefined && !Array.isArray(options.sources))
      throw invalid('sources', 'an array', options.sources);
    const sources = (options.sources as Source[] | undefined)?.map(parseSource);

    const reader = new Reader(node, options, {mergeBy});
    super(reader);
    this.#hub = hub;
    this.#reader = reader;
    this.#partition = partition;
    this.#openTimeout = openTimeout;
    this.#retry = options.retry?.bind(options);
    if (!sources) return;
    for (const source of sources) this.addSource(source);
    this.noMoreSources();
  }

  /** Starts to read from `source`. A repeat is ignored. After `close()`, it tells that producer to drop the partition. */
  addSource(source: Source): void {
    const parsed = parseSource(source);
    if (this.#sources.has(keyOf(parsed))) return;
    if (this.#sealed && !this.#reader.inbox.hasFailed) {
      throw failure('INVALID_ARGUMENT', `task ${quote(parsed.taskId)} was added after noMoreSources()`);
    }
    this.#reader.add(this.#originOf(parsed));
  }

  /** Lets the stream end once the sources so far have. */
  noMoreSources(): void {
    this.#sealed = true;
    this.#reader.seal();
  }

  override stats(): ExchangeStats & {sources: (Source & ExchangeStats)[]} {
    const sources = Array.from(this.#sources.values(), ({meter, ...source}) => ({...source, ...meter.read()}));
    return {...super.stats(), sources};
  }

  #originOf(source: Source): Origin {
    const retry = this.#retry;
    return Object.assign(new TaskOrigin(this.#hub, source, this.#partition, this.#openTimeout), {
      metered: (meter: Meter) => void this.#sources.set(keyOf(source), {...source, meter}),
      retry: retry && (async (error: ExchangeError) => this.#substitute(source, await retry(error))),
    });
  }

  #substitute(failed: Source, given: Source | undefined): Origin | undefined {
    if (given === undefined) return undefined;
    const source = parseSource(given);
    if (keyOf(source) !== keyOf(failed) && this.#sources.has(keyOf(source))) {
      throw failure('INVALID_ARGUMENT', `retry gave task ${quote(source.taskId)}, which is already a source`);
    }
    return this.#originOf(source);
  }
}

/** One partition of one task. */
export class ExchangeSource extends InboxStream implements TableStream {
  constructor(node: Communicator, options: SourceOptions & Source) {
    warnOfUnknown('ExchangeSource', options, ONE_SOURCE_OPTIONS);
    const forClient = only<ClientOptions>(CLIENT_OPTIONS, {...options, sources: [options]});
    super(InboxStream.feedOf(new ExchangeClient(node, forClient)));
  }
}

function parseSource(source: Source): Source {
  requireObject('a source', source);
  return {address: normalizeAddress('address', source.address), taskId: requireText('taskId', source.taskId)};
}

function keyOf({address, taskId}: Source): string {
  return `${address} ${taskId}`;
}
