import {about, type ExchangeError, failure} from '../errors.js';
import type {Block} from '../native/block.js';
import {bodyKey, type Channel, type ChannelListener} from './channel.js';

/** One end of a link within a thread. A body is handed over, or copied if someone else still holds it. */
export class LocalChannel implements Channel {
  readonly transport = 'in-process';
  readonly handsOver = true;
  #peer: LocalChannel = this;
  #listener: ChannelListener | undefined;
  readonly #receives = new Map<string, (body: Block | undefined) => void>();

  /** Both ends must be listened to before either is used. */
  static pair(): [LocalChannel, LocalChannel] {
    const [a, b] = [new LocalChannel(), new LocalChannel()];
    [a.#peer, b.#peer] = [b, a];
    return [a, b];
  }

  listen(listener: ChannelListener): void {
    this.#listener = listener;
  }

  sendFrame(bytes: Buffer): void {
    // Not a microtask, or a busy exchange would never let timers and sockets run.
    setImmediate(() => this.#peer.#listener?.frame(bytes));
  }

  async sendBody(stream: number, seq: number, body: Block): Promise<void> {
    try {
      const own = await body.intoUnshared();
      if (!this.#peer.#settle(bodyKey(stream, seq), own)) own.release();
    } catch (error) {
      this.#end(about('a body could not be copied', error));
    }
  }

  receiveBody(stream: number, seq: number): Promise<Block | undefined> {
    return new Promise((resolve) => this.#receives.set(bodyKey(stream, seq), resolve));
  }

  cancelReceive(stream: number, seq: number): void {
    this.#settle(bodyKey(stream, seq), undefined);
  }

  close(): void {
    this.#end();
  }

  #settle(key: string, body: Block | undefined): boolean {
    this.#receives.get(key)?.(body);
    return this.#receives.delete(key);
  }

  #end(error?: ExchangeError): void {
    const listener = this.#listener;
    if (!listener) return;
    this.#listener = undefined;
    for (const key of this.#receives.keys()) this.#settle(key, undefined);
    listener.closed(error);
    setImmediate(() => this.#peer.#end(error ?? failure('PEER_LOST', 'the peer closed the link')));
  }
}
