import Queue from 'yocto-queue';
import {callNative} from '../native/addon.js';
import {flattenForNow} from '../native/flat-inputs.js';
import type {ArenaHandle, BodyBuilderHandle} from '../native/types.js';
import {costOfBody, maxTablesFor} from '../stream/limits.js';
import {type Body, bodyFromNative, bodyOf} from '../table/body.js';
import type {Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import type {Slice} from '../table/slice.js';
import {KiB, MiB} from '../util/sizes.js';

/** A smaller message is copied on the event loop, into a body that it shares with others. */
const SMALL_BYTES = 256 * KiB;
const MAX_BODY_COST = 4 * MiB;

/** Messages that travel together. */
export interface MessageBody {
  readonly body: Body;
  readonly appMetadata: (Uint8Array | undefined)[];
  /** What it takes from its reader's budget. */
  readonly cost: number;
}

/** A call's messages from when they are packed until they are offered. Small ones share bodies, but stay tables of their own. */
export class Outbox {
  messages = 0;
  readonly #closed = new Queue<MessageBody>();
  #builder: BodyBuilderHandle | undefined;
  /** The body that is being filled. */
  #open: {appMetadata: (Uint8Array | undefined)[]; cost: number} | undefined;
  /** For the next body. It follows the size of the last, so that a lone message takes no more room than it needs. */
  #capacity = 0;
  readonly #room: number;

  /** `room` is the most that a body of several messages may cost its reader. */
  constructor(
    readonly shape: Shape,
    room: number,
    private readonly arena: ArenaHandle | undefined,
  ) {
    this.#room = Math.min(room, MAX_BODY_COST);
  }

  get hasClosedBody(): boolean {
    return this.#closed.size > 0;
  }

  /** Copies `slice`, which has been conformed, if it is small and plain. Returns its cost, or else undefined. */
  tryAdd(slice: Slice, appMetadata: Uint8Array | undefined): number | undefined {
    const {shape} = this;
    if (shape.hasDictionary || slice.device || !slice.columns || slice.bytes >= SMALL_BYTES) return undefined;
    // A packed table that cannot change goes as it is.
    if (slice.packed?.block.lent === false) return undefined;
    const extra = costOfBody(shape, appMetadata?.length ?? 0, 1);
    if (this.#open && this.#open.cost + slice.bytes + extra > this.#room) this.#close(1);
    const {words, objects} = flattenForNow(slice);
    const add = (): number =>
      callNative((native) => {
        this.#builder ??= native.createBodyBuilder(shape.layout);
        return native.addTable(this.#builder, words, objects, this.#capacity, this.arena);
      });
    let bytes = add();
    if (bytes < 0) {
      this.#close(4);
      bytes = add();
    }
    const open = (this.#open ??= {appMetadata: [], cost: 0});
    open.cost += bytes + extra;
    this.messages++;
    if (open.appMetadata.push(appMetadata) === maxTablesFor(shape)) this.#close(1);
    return bytes + extra;
  }

  /** Takes over `message`, which gets a body of its own. Returns its cost. */
  add(message: Packed): number {
    const {block, appMetadata} = message;
    const cost = costOfBody(this.shape, block.byteLength + (appMetadata?.length ?? 0), 1);
    this.#close(1);
    this.#closed.enqueue({body: bodyOf({...message, partition: 0}), appMetadata: [appMetadata], cost});
    this.messages++;
    return cost;
  }

  /** The caller takes over the oldest body, even if it has room for more. */
  next(): MessageBody | undefined {
    if (!this.hasClosedBody) this.#close(1);
    const next = this.#closed.dequeue();
    this.messages -= next?.body.tables ?? 0;
    return next;
  }

  clear(): void {
    for (let next; (next = this.next());) next.body.block.release();
  }

  /** The next body gets room for `growth` times as many bytes. */
  #close(growth: number): void {
    const [open, builder] = [this.#open, this.#builder];
    if (!open || !builder) return;
    const body = bodyFromNative(callNative((native) => native.finishBody(builder)));
    this.#open = undefined;
    this.#closed.enqueue({...open, body});
    this.#capacity = Math.min(body.block.byteLength * growth, this.#room);
  }
}
