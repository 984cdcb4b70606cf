import {type ExchangeError, failure} from '../errors.js';
import type {ArenaHandle} from '../native/types.js';
import {Cursor} from '../store/cursor.js';
import type {Bucket, RunLog} from '../store/run-log.js';
import type {Transit} from '../store/transit.js';
import type {Offer} from '../stream/offer.js';
import type {RoomOn} from '../stream/room.js';
import {TableSender} from '../stream/sender.js';
import type {Shape} from '../table/shape.js';
import {type LinkStream, wasGivenUp} from '../transport/link-stream.js';
import {protocolError} from '../transport/message.js';
import {sum} from '../util/sizes.js';

/** 'read' to its end, 'left' by a reader that wanted no more, or 'lost'. */
export type Fate = 'read' | 'left' | 'lost';

/** A bucket that a reader gets. `partition` is what its tables are called, where their headers do not say. */
export interface Assignment {
  bucket: Bucket;
  partition?: number;
}

export interface DestinationHost {
  readonly partitioning: string;
  readonly log: RunLog;
  readonly transit: Transit;
  /** How many bodies may be offered ahead of credit. */
  readonly window: number;
  readonly shape: Shape | undefined;
  /** Whether another reader may come, and start from the first table. */
  readonly retains: boolean;
  assignmentsOf(destination: Destination): Assignment[];
  /** Whether no table will be added to its buckets from now on. */
  isExhausted(destination: Destination): boolean;
  /** Its reader has been granted everything so far. */
  ranOut(destination: Destination): void;
  /** A reader has come or gone. */
  changed(destination: Destination): void;
  /** A reader has read it to its end, or given it up. Called once. */
  delivered(): void;
  settled(destination: Destination, error?: ExchangeError): void;
}

/** While the reader has this many offers to go on with, small pieces wait for others to share their body. */
const OFFERS_IN_RESERVE = 2;

const NO_CURSORS: readonly never[] = [];

/** One reader's way through its buckets, and the stream to it once it has come. */
export class Destination {
  /** Only while it has a reader; until then, its buckets expect one. */
  #cursors: readonly Cursor[] = NO_CURSORS;
  #turn = 0;
  #sender: TableSender | undefined;
  #peer: string | undefined;
  #sentSchema = false;
  /** Whether some reader has read it to its end, or given it up. */
  #wasDelivered = false;
  /** What became of the last reader, while the output retains. */
  #last: {fate: Fate; error?: ExchangeError} | undefined;
  #fate: Fate | undefined;

  constructor(
    readonly index: number,
    private readonly host: DestinationHost,
  ) {
    this.#expectReader();
  }

  /** What became of its reader. Once it is set, it stays. */
  get fate(): Fate | undefined {
    return this.#fate;
  }

  /** Whether it is still to be read to its end, or given up, for the first time. */
  get isOwed(): boolean {
    return !this.#fate && !this.#wasDelivered;
  }

  /** The address of its latest reader. */
  get peer(): string | undefined {
    return this.#peer;
  }

  get hasReader(): boolean {
    return this.#sender !== undefined;
  }

  /** Where its reader can read bodies in place. */
  get arena(): ArenaHandle | undefined {
    return this.#sender?.arena;
  }

  /** The bytes that it has yet to take. */
  get backlog(): number {
    if (this.#sender || this.#fate) return sum(this.#cursors, (cursor) => cursor.backlog);
    return sum(this.host.assignmentsOf(this), ({bucket}) => bucket.bytes);
  }

  /** Whether its reader is there, and has been granted everything so far. */
  get isWaiting(): boolean {
    return this.#sender?.backlog === 0 && this.#isAtEnd;
  }

  get #isAtEnd(): boolean {
    return this.#cursors.every((cursor) => cursor.isAtEnd);
  }

  /** `room` gives the most that a body of several tables may cost the reader. */
  attach(stream: LinkStream, room: RoomOn): void {
    if (this.#peer !== undefined && !this.host.retains)
      throw failure('ALREADY_EXISTS', `partition ${this.index} already has had a reader, at ${this.#peer}`);
    if (this.#fate) throw failure('ABORTED', `the producer gave up waiting for a reader of partition ${this.index}`);
    if (this.#sender)
      this.#failReader(failure('ABORTED', `a newer reader, at ${stream.peer}, has taken the partition`));

    const sender = new TableSender(stream, {granted: () => this.pump(), closed: (error) => this.#onClosed(error)});
    [this.#sender, this.#peer, this.#sentSchema] = [sender, stream.peer, false];
    this.#openCursors(sender, room);
    this.host.changed(this);
    sender.accept(this.host.partitioning);
    this.pump();
  }

  /** Tells the reader whatever there is to tell. */
  pump(): void {
    const {host} = this;
    const sender = this.#sender;
    if (!sender || sender.hasEnded) return;
    if (host.shape && !this.#sentSchema) {
      this.#sentSchema = true;
      sender.sendSchema(host.shape);
    }
    const isExhausted = host.isExhausted(this);
    for (let offer; sender === this.#sender && sender.backlog < host.window;) {
      if (!(offer = this.#nextOffer(isExhausted || sender.backlog < OFFERS_IN_RESERVE))) break;
      sender.offer(offer);
    }
    if (this.#isAtEnd && host.isExhausted(this)) sender.end();
    else if (this.isWaiting) host.ranOut(this);
  }

  /** Gives up on the partition, and tells its reader why if it is there. */
  lose(error: ExchangeError): void {
    if (this.#fate) return;
    this.#sender?.fail(error);
    this.#settle('lost', error);
  }

  /** No reader will come any more. `error` is for a partition that never had one. */
  stopWaiting(error: ExchangeError): void {
    if (!this.#fate && !this.#sender) this.#settle(this.#last?.fate ?? 'lost', this.#last ? this.#last.error : error);
  }

  /** The cursors take turns, so that none looks stalled while the reader is busy with another. */
  #nextOffer(isUrgent: boolean): Offer | undefined {
    for (let tries = this.#cursors.length; tries > 0; tries--) {
      const cursor = this.#cursors[(this.#turn = (this.#turn + 1) % this.#cursors.length)];
      const offer = isUrgent || cursor.hasEnoughForBody ? cursor.next() : undefined;
      if (offer) return offer;
    }
    return undefined;
  }

  #onClosed(error: ExchangeError | undefined): void {
    if (wasGivenUp(error)) this.#onReaderGone('left');
    else if (!error && this.#sender?.hasEnded && this.#sender.backlog === 0) this.#onReaderGone('read');
    else this.#onReaderGone('lost', error ?? protocolError('the stream closed before its end'));
  }

  #failReader(error: ExchangeError): void {
    this.#sender?.fail(error);
    this.#onReaderGone('lost', error);
  }

  #onReaderGone(fate: Fate, error?: ExchangeError): void {
    if (fate !== 'lost' && !this.#wasDelivered) {
      this.#wasDelivered = true;
      this.host.delivered();
    }
    if (!this.host.retains) return this.#settle(fate, error);
    this.#expectReader();
    this.#sender = undefined;
    this.#last = {fate, error};
    this.#closeCursors();
    this.host.changed(this);
  }

  #expectReader(): void {
    for (const {bucket} of this.host.assignmentsOf(this)) this.host.log.expect(bucket);
  }

  #stopExpectingReader(): void {
    for (const {bucket} of this.host.assignmentsOf(this)) this.host.log.stopExpecting(bucket);
  }

  #openCursors({peer, arena}: TableSender, room: RoomOn): void {
    const {log, transit} = this.host;
    const events = {ready: () => this.pump(), failed: (error: ExchangeError) => this.#failReader(error)};
    this.#cursors = this.host
      .assignmentsOf(this)
      .map(({bucket, partition}) => new Cursor(log, bucket, {transit, peer, arena, room, partition, ...events}));
    this.#stopExpectingReader();
  }

  #closeCursors(): void {
    const cursors = this.#cursors;
    this.#cursors = NO_CURSORS;
    for (const cursor of cursors) cursor.close();
  }

  #settle(fate: Fate, error?: ExchangeError): void {
    const wasExpected = !this.#sender;
    this.#fate = fate;
    this.#sender = undefined;
    this.#closeCursors();
    if (wasExpected) this.#stopExpectingReader();
    this.host.changed(this);
    this.host.settled(this, this.#wasDelivered ? undefined : error);
  }
}
