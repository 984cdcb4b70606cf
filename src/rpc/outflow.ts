import {Readable} from 'node:stream';
import {setImmediate} from 'node:timers/promises';
import Queue from 'yocto-queue';
import type {ExchangeError} from '../errors.js';
import {FaultWatch} from '../native/device.js';
import {MAX_OFFERS} from '../stream/limits.js';
import type {Offer} from '../stream/offer.js';
import {TableSender} from '../stream/sender.js';
import type {Body} from '../table/body.js';
import {freeIfHandedOver, slicesInMemory} from '../table/inputs.js';
import type {Packed} from '../table/packed.js';
import {Pins} from '../table/pins.js';
import type {Shape} from '../table/shape.js';
import {conform} from '../table/slice.js';
import type {LinkStream, StreamListener} from '../transport/link-stream.js';
import {type Message, protocolError, unexpected} from '../transport/message.js';
import {isObject} from '../util/arguments.js';
import {ignore} from '../util/async.js';
import {MiB} from '../util/sizes.js';
import {isTurnOverdue} from '../util/timers.js';
import {type Items, itemsOf, packMessage, shapeOfEmpty, unwrap, type Unwrapped} from './messages.js';
import {type MessageBody, Outbox} from './outbox.js';
import type {Messages} from './types.js';

/** The next message is pulled while less than this is packed and not yet sent. */
const WINDOW_BYTES = 8 * MiB;
/** So many messages may be held whatever their size, so that one is packed while another travels. */
const WINDOW_MESSAGES = 2;
/** The most messages that wait for credit, however small they are. */
const MAX_UNGRANTED = 64;
/** Messages that the reader is known to have credit for are pulled beyond those limits, until so much is held. */
const MAX_HELD_BYTES = 32 * MiB;

/** The messages that one side of a call sends. It pulls and packs them as fast as the reader grants credit. */
export class Outflow {
  /** Made for the first message, whose shape the others are given. */
  #outbox: Outbox | undefined;
  /** The bodies that have been offered, until the sender takes them. */
  readonly #offered = new Queue<Body>();
  readonly #held = {messages: 0, bytes: 0};
  readonly #faults: FaultWatch;
  #sender: TableSender | undefined;
  #listener: StreamListener | undefined;
  #room = 0;
  #costOfUntaken = 0;
  #isOfferScheduled = false;
  #isEnding = false;
  #isStopped = false;
  #wake = ignore;
  #interrupt = ignore;
  #cleanup: Promise<unknown> | undefined;

  constructor(onFault: (error: ExchangeError) => void) {
    this.#faults = new FaultWatch(onFault);
  }

  /** After `send()`: resolves once an iterator that was cut short has ended, which a stuck one never does. */
  get cleanup(): Promise<unknown> | undefined {
    return this.#cleanup;
  }

  /** The reader is there. Until then, nothing is pulled. `room` is the most that a body should cost it. */
  start(stream: LinkStream, room: number): void {
    if (this.#sender) throw protocolError('the tables were asked for twice');
    if (this.#isStopped) return;
    const port = {listen: (listener: StreamListener) => void (this.#listener = listener)};
    this.#room = room;
    this.#sender = new TableSender(stream, {granted: () => this.#onGranted(), closed: ignore}, port);
    this.#sender.accept('messages');
    this.#wake();
  }

  /** Takes the reader's credit. */
  receive(message: Message): void {
    if (this.#isStopped) return;
    if (!this.#listener) throw unexpected(message);
    this.#listener.message(message);
  }

  /**
   * Settles once the last message is packed, or after `stop()`, but never while a kernel reads the caller's memory.
   * Throws at once if `messages` is no such thing.
   */
  send(messages: Messages): Promise<void> {
    const pins = new Pins();
    return this.#pump(messages, itemsOf(messages, pins)).finally(() => pins.release());
  }

  end(): void {
    this.#isEnding = true;
    this.#offer(true);
  }

  /** Resolves once the reader has granted everything, or after `stop()`. */
  async granted(): Promise<void> {
    while (!this.#isStopped && this.#ungranted > 0) await this.#change();
  }

  /** Drops what has not been granted, and ends the iterator. */
  stop(): void {
    this.#isStopped = true;
    this.#outbox?.clear();
    for (const {block} of this.#offered.drain()) block.release();
    this.#faults.stop();
    this.#interrupt();
    this.#wake();
  }

  async #pump(messages: Messages, items: Items): Promise<void> {
    let isExhausted = false;
    try {
      for (;;) {
        if (isTurnOverdue()) await setImmediate();
        while (!this.#isStopped && !this.#hasRoom) await this.#change();
        const pulled = this.#isStopped ? undefined : items.next();
        const next = isThenable(pulled) ? await this.#unlessStopped(pulled) : pulled;
        if (!next) return;
        if ((isExhausted = next.done === true)) break;
        const message = unwrap(next.value);
        if (!this.#tryAdd(message)) this.#add(await packMessage(message, this.#outbox?.shape, this.#sender?.arena));
        freeIfHandedOver(items, next.value);
      }
      const shape = this.#outbox || this.#isStopped ? undefined : await this.#unlessStopped(shapeOfEmpty(messages));
      if (shape && !this.#isStopped) this.#sender?.sendSchema(shape);
    } finally {
      if (!isExhausted) this.#cleanup = new Promise((resolve) => resolve(items.return?.())).catch(ignore);
      // Its iterator would not, unless it had been started.
      if (!isExhausted && messages instanceof Readable) messages.destroy();
    }
  }

  get #ungranted(): number {
    return (this.#outbox?.messages ?? 0) + (this.#sender?.tablesInBacklog ?? 0);
  }

  get #hasRoom(): boolean {
    const [sender, {messages, bytes}] = [this.#sender, this.#held];
    if (!sender) return false;
    if (this.#costOfUntaken < sender.spare && bytes < MAX_HELD_BYTES) return true;
    return this.#ungranted < MAX_UNGRANTED && (messages < WINDOW_MESSAGES || bytes < WINDOW_BYTES);
  }

  #change(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** The caller's iterator may be stuck, which can be the very reason for the stop. */
  #unlessStopped<T>(pulled: PromiseLike<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      if (this.#isStopped) resolve(undefined);
      this.#interrupt = () => resolve(undefined);
      // Even after a stop, so that a rejection is handled.
      pulled.then(resolve, reject);
    });
  }

  /** Takes a small message on the spot. */
  #tryAdd({table, appMetadata}: Unwrapped): boolean {
    const outbox = this.#outbox;
    const slices = outbox && !outbox.shape.hasDictionary && !this.#isStopped ? slicesInMemory(table) : undefined;
    const cost = slices?.length === 1 ? outbox?.tryAdd(conform(slices[0], outbox.shape), appMetadata) : undefined;
    if (cost !== undefined) this.#onAdded(cost);
    return cost !== undefined;
  }

  #add(message: Packed): void {
    if (this.#isStopped) return message.block.release();
    this.#onAdded((this.#outbox ??= this.#startOutbox(message.shape)).add(message));
    this.#faults.add(message.block.device);
  }

  #startOutbox(shape: Shape): Outbox {
    this.#sender?.sendSchema(shape);
    return new Outbox(shape, this.#room, this.#sender?.arena);
  }

  #onAdded(cost: number): void {
    this.#costOfUntaken += cost;
    this.#hold(1, cost);
    this.#offer(false);
    this.#scheduleOffer();
  }

  #onGranted(): void {
    this.#offer(this.#isEnding);
    this.#scheduleOffer();
    this.#wake();
  }

  /** A body with room left goes to a reader that has been granted the rest, once the messages that are at hand have been added. */
  #scheduleOffer(): void {
    if (this.#isOfferScheduled || !this.#outbox?.messages || this.#sender?.backlog !== 0) return;
    this.#isOfferScheduled = true;
    void setImmediate().then(() => {
      this.#isOfferScheduled = false;
      this.#offer(this.#sender?.backlog === 0);
    });
  }

  /** Offers the bodies that are full, and with `isUrgent` the last one too. */
  #offer(isUrgent: boolean): void {
    const [sender, outbox] = [this.#sender, this.#outbox];
    if (!sender || this.#isStopped) return;
    for (let next; sender.backlog < MAX_OFFERS && (isUrgent || outbox?.hasClosedBody) && (next = outbox?.next());)
      sender.offer(this.#offerOf(next));
    if (this.#isEnding && !outbox?.messages) sender.end();
  }

  #offerOf({body, appMetadata, cost}: MessageBody): Offer {
    const {byteLength: bytes, device} = body.block;
    this.#offered.enqueue(body);
    return {
      bytes,
      tables: body.tables,
      origin: device,
      device,
      isInMemory: true,
      appMetadata: appMetadata.some(Boolean) ? appMetadata : undefined,
      take: () => {
        this.#offered.dequeue();
        this.#costOfUntaken -= cost;
        return {body, done: () => this.#hold(-body.tables, -cost)};
      },
    };
  }

  #hold(messages: number, bytes: number): void {
    this.#held.messages += messages;
    this.#held.bytes += bytes;
    this.#wake();
  }
}

function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return isObject(value) && typeof value.then === 'function';
}
