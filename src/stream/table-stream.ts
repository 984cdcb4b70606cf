import type {Schema} from 'apache-arrow';
import {afterCollecting} from '../native/collector.js';
import {handingOver} from '../table/inputs.js';
import type {PackedTable} from '../table/packed-table.js';
import {abortable, onlySignalOf, type WaitOptions} from '../util/async.js';
import type {Inbox} from './inbox.js';
import type {ExchangeStats} from './stats.js';

/** Tables from an exchange. Several loops may share it; when the last leaves early, the producers drop the rest. */
export interface TableStream extends AsyncIterable<PackedTable>, AsyncDisposable {
  /** Known even when no row arrives. */
  schema(options?: WaitOptions): Promise<Schema>;
  stats(): ExchangeStats;
  /** Gives up whatever has not been taken. A loop that goes on reading gets CLOSED. */
  close(): Promise<void>;
}

export interface Feed {
  readonly inbox: Inbox;
  close(): void;
}

/** The public face of an inbox. */
export class InboxStream implements TableStream {
  readonly #feed: Feed;
  #loops = 0;

  /** @internal */
  constructor(feed: Feed) {
    this.#feed = feed;
  }

  /** @internal */
  static feedOf(stream: InboxStream): Feed {
    return stream.#feed;
  }

  async schema(options: WaitOptions = {}): Promise<Schema> {
    return abortable(this.#feed.inbox.schema, onlySignalOf('schema()', options));
  }

  stats(): ExchangeStats {
    return this.#feed.inbox.meter.read();
  }

  close(): Promise<void> {
    this.#feed.close();
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<PackedTable> {
    const finished = {done: true, value: undefined} as const;
    const {inbox} = this.#feed;
    const loop = {hasLeft: false};
    this.#loops++;
    const iterator: AsyncIterableIterator<PackedTable> = {
      next: () => afterCollecting(() => inbox.take(loop)).then((value) => (value ? {done: false, value} : finished)),
      return: async () => {
        if (loop.hasLeft) return finished;
        loop.hasLeft = true;
        inbox.wake();
        if (--this.#loops === 0) await this.close();
        return finished;
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
    handingOver.add(iterator);
    return iterator;
  }
}
