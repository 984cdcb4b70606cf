import {asExchangeError, type ExchangeError} from '../errors.js';
import {type Arena, MIN_ARENA_BYTES, type PeerArena} from '../native/arena.js';
import type {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {ArenaHandle} from '../native/types.js';
import {bodyKey, type Channel, type ChannelListener} from './channel.js';

/** A notice starts with a frame number that no link reaches. A stream, a body's number and its offset follow. */
const NOTICE = {mark: 2 ** 48 - 1, markBytes: 6, stream: 6, seq: 10, offset: 14, bytes: 18};
/** The offset of a body that comes through the channel underneath. */
const NOT_IN_ARENA = 0;

interface Receive {
  byteLength: number;
  target: Block | undefined;
  resolve(body: Block | undefined | Promise<Block | undefined>): void;
}

/**
 * Hands large host bodies over in the sender's arena, and leaves all else to the channel underneath. That also takes
 * the bodies for which the arena has no room, so a reader that keeps its tables never holds up a sender. A notice says
 * which way each large body comes, and only then does its receiver find memory for it.
 */
export class ArenaChannel implements Channel {
  readonly #awaited = new Map<string, Receive>();
  #isClosed = false;
  #error: ExchangeError | undefined;

  /** Takes over all three. */
  constructor(
    private readonly inner: Channel,
    private readonly ownArena: Arena,
    private readonly peerArena: PeerArena,
  ) {}

  get transport(): string {
    return this.inner.transport;
  }

  get directDevice(): Device | undefined {
    return this.inner.directDevice;
  }

  get minDirectBytes(): number | undefined {
    return this.inner.minDirectBytes;
  }

  get arena(): ArenaHandle {
    return this.ownArena.handle;
  }

  listen(listener: ChannelListener): void {
    this.inner.listen({
      frame: (bytes) => (isNotice(bytes) ? this.#onNotice(bytes) : listener.frame(bytes)),
      closed: (error) => {
        this.#isClosed = true;
        this.ownArena.close();
        this.peerArena.close();
        for (const key of this.#awaited.keys()) this.#giveUp(key);
        listener.closed(this.#error ?? error);
      },
    });
  }

  sendFrame(bytes: Buffer): void {
    this.inner.sendFrame(bytes);
  }

  async sendBody(stream: number, seq: number, body: Block): Promise<void> {
    if (this.#isClosed || !needsNotice(body.byteLength, body)) return this.inner.sendBody(stream, seq, body);
    const offset = this.ownArena.handOver(body) || (await this.ownArena.handOverCopy(body).catch(() => NOT_IN_ARENA));
    const notice = Buffer.allocUnsafe(NOTICE.bytes);
    notice.writeUIntLE(NOTICE.mark, 0, NOTICE.markBytes);
    notice.writeUInt32LE(stream, NOTICE.stream);
    notice.writeUInt32LE(seq >>> 0, NOTICE.seq);
    notice.writeUInt32LE(offset, NOTICE.offset);
    this.inner.sendFrame(notice);
    return offset === NOT_IN_ARENA ? this.inner.sendBody(stream, seq, body) : body.release();
  }

  receiveBody(stream: number, seq: number, byteLength: number, target?: Block): Promise<Block | undefined> {
    if (this.#isClosed || !needsNotice(byteLength, target))
      return this.inner.receiveBody(stream, seq, byteLength, target);
    return new Promise((resolve) => this.#awaited.set(bodyKey(stream, seq >>> 0), {byteLength, target, resolve}));
  }

  cancelReceive(stream: number, seq: number): void {
    this.#giveUp(bodyKey(stream, seq >>> 0));
    this.inner.cancelReceive(stream, seq);
  }

  close(): void {
    this.inner.close();
  }

  #onNotice(notice: Buffer): void {
    const [stream, seq, offset] = [NOTICE.stream, NOTICE.seq, NOTICE.offset].map((at) => notice.readUInt32LE(at));
    const key = bodyKey(stream, seq);
    const receive = this.#awaited.get(key);
    if (!receive) return;
    const {byteLength, target} = receive;
    try {
      if (offset === NOT_IN_ARENA) {
        receive.resolve(this.inner.receiveBody(stream, seq, byteLength, target));
      } else {
        receive.resolve(this.peerArena.take(offset, byteLength));
        target?.release();
      }
      this.#awaited.delete(key);
    } catch (error) {
      // The body is on its way and cannot be received, which no stream can recover from alone.
      this.#error ??= asExchangeError(error);
      this.close();
    }
  }

  #giveUp(key: string): void {
    const receive = this.#awaited.get(key);
    this.#awaited.delete(key);
    receive?.target?.release();
    receive?.resolve(undefined);
  }
}

/** Both sides must agree. They do, since a body is sent from a device only if it is received on one. */
function needsNotice(byteLength: number, block: Block | undefined): boolean {
  return byteLength >= MIN_ARENA_BYTES && !block?.device;
}

function isNotice(frame: Buffer): boolean {
  return frame.length === NOTICE.bytes && frame.readUIntLE(0, NOTICE.markBytes) === NOTICE.mark;
}
