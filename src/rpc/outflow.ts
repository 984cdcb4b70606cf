import {Readable} from 'node:stream';
import {setImmediate} from 'node:timers/promises';
import Queue from 'yocto-queue';
import type {ExchangeError} from '../errors.js';
import {FaultWatch} from '../native/device.js';
import {costOfBody, MAX_OFFERS, maxTablesFor} from '../stream/limits.js';
import type {Offer} from '../stream/offer.js';
import {TableSender} from '../stream/sender.js';
import {bodyOf, gatherBody} from '../table/body.js';
import {type Packed, releaseAll} from '../table/packed.js';
import {Pins} from '../table/pins.js';
import type {Shape} from '../table/shape.js';
import type {LinkStream, StreamListener} from '../transport/link-stream.js';
import {type Message, protocolError, unexpected} from '../transport/message.js';
import {ignore} from '../util/async.js';
import {KiB, MiB, sum} from '../util/sizes.js';
import {isTurnOverdue} from '../util/timers.js';
import {type Items, itemsOf, packMessage, shapeOfEmpty} from './messages.js';
import type {Messages} from './types.js';

/** The next message is pulled while less than this is packed and not yet sent. */
const WINDOW_BYTES = 8 * MiB;
/** However large they are, so that one is packed while another travels. */
const WINDOW_MESSAGES = 2;
/** However small they are. */
const MAX_UNGRANTED = 64;
/** Messages smaller than this are copied into one body, up to its size. */
const SMALL_BYTES = 256 * KiB;
const BODY_BYTES = 1 * MiB;

/** The messages that one side of a call sends. It pulls and packs them as fast as the reader grants credit. */
export class Outflow {
  readonly #unoffered = new Queue<Packed>();
  #costOfUnoffered = 0;
  /** The messages of each offer that has not been taken. */
  readonly #offered = new Queue<Packed[]>();
  readonly #held = {messages: 0, bytes: 0};
  readonly #faults: FaultWatch;
  #sender: TableSender | undefined;
  #listener: StreamListener | undefined;
  #shape: Shape | undefined;
  #room = 0;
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
    this.#room = Math.min(room, BODY_BYTES);
    this.#sender = new TableSender(stream, {granted: () => this.#offerWhatIsDue(), closed: ignore}, port);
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
    this.#offerWhatIsDue();
  }

  /** Resolves once the reader has granted everything, or after `stop()`. */
  async granted(): Promise<void> {
    while (!this.#isStopped && this.#ungranted > 0) await this.#change();
  }

  /** Drops what has not been granted, and ends the iterator. */
  stop(): void {
    this.#isStopped = true;
    releaseAll([...this.#unoffered.drain(), ...this.#offered.drain()].flat());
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
        const next = await this.#unlessStopped(() => items.next());
        if (!next) return;
        if ((isExhausted = next.done === true)) break;
        this.#add(await packMessage(next.value, this.#shape));
      }
      const shape = this.#shape ? undefined : await this.#unlessStopped(() => shapeOfEmpty(messages));
      if (shape && !this.#isStopped) this.#sender?.sendSchema(shape);
    } finally {
      if (!isExhausted) this.#cleanup = new Promise((resolve) => resolve(items.return?.())).catch(ignore);
      // Its iterator would not, unless it had been started.
      if (!isExhausted && messages instanceof Readable) messages.destroy();
    }
  }

  get #ungranted(): number {
    return this.#unoffered.size + (this.#sender?.tablesInBacklog ?? 0);
  }

  get #hasRoom(): boolean {
    if (!this.#sender || this.#ungranted >= MAX_UNGRANTED) return false;
    return this.#held.messages < WINDOW_MESSAGES || this.#held.bytes < WINDOW_BYTES;
  }

  #change(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  /** The caller's iterator may be stuck, which can be the very reason for the stop. */
  #unlessStopped<T>(pull: () => T | Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      if (this.#isStopped) return resolve(undefined);
      this.#interrupt = () => resolve(undefined);
      Promise.resolve(pull()).then(resolve, reject);
    });
  }

  #add(message: Packed): void {
    const {shape, block} = message;
    if (this.#isStopped || !this.#sender) return block.release();
    this.#unoffered.enqueue(message);
    this.#costOfUnoffered += costOf(message);
    this.#hold(1, costOf(message));
    if (!this.#shape) this.#sender.sendSchema((this.#shape = shape));
    this.#offerWhatIsDue();
    this.#faults.add(block.device);
  }

  #offerWhatIsDue(): void {
    const sender = this.#sender;
    if (!sender || this.#isStopped) return;
    const isDue = (): boolean =>
      sender.isRunningLow || this.#isEnding || this.#costOfUnoffered >= this.#room / 2 || !this.#hasRoom;
    while (this.#unoffered.size > 0 && sender.backlog < MAX_OFFERS && isDue()) sender.offer(this.#nextOffer());
    if (this.#isEnding && this.#unoffered.size === 0) sender.end();
    this.#wake();
  }

  #nextOffer(): Offer {
    const first = this.#unoffered.dequeue() as Packed;
    const {device} = first.block;
    const messages = [first];
    let cost = costOf(first);
    const isSmall = (message: Packed): boolean => costOf(message) < SMALL_BYTES && message.block.device === device;
    for (let next; isSmall(first) && (next = this.#unoffered.peek()) && isSmall(next);) {
      if (cost + costOf(next) > this.#room || messages.length === maxTablesFor(first.shape)) break;
      messages.push(this.#unoffered.dequeue() as Packed);
      cost += costOf(next);
    }
    this.#costOfUnoffered -= cost;
    this.#offered.enqueue(messages);
    return {
      bytes: sum(messages, ({block}) => block.byteLength),
      tables: messages.length,
      origin: device,
      device,
      isInMemory: true,
      appMetadata: messages.some(({appMetadata}) => appMetadata)
        ? messages.map(({appMetadata}) => appMetadata)
        : undefined,
      take: () => {
        const bodies = messages.map((message) => bodyOf({...message, partition: 0}));
        this.#offered.dequeue();
        const body = bodies.length === 1 ? bodies[0] : gatherBody(first.shape, bodies, false);
        return {body, done: () => this.#hold(-messages.length, -cost)};
      },
    };
  }

  #hold(messages: number, bytes: number): void {
    this.#held.messages += messages;
    this.#held.bytes += bytes;
    this.#wake();
  }
}

function costOf({shape, block, appMetadata}: Packed): number {
  return costOfBody(shape, block.byteLength + (appMetadata?.length ?? 0), 1);
}
