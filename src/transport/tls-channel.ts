import type {Socket} from 'node:net';
import Queue from 'yocto-queue';
import {asExchangeError, type ExchangeError, failure} from '../errors.js';
import {Block} from '../native/block.js';
import {ignore} from '../util/async.js';
import {MiB} from '../util/sizes.js';
import {bodyKey, type Channel, type ChannelListener} from './channel.js';
import {watchPeer} from './liveness.js';
import {protocolError} from './message.js';
import {MAX_PIECE_BYTES, recordHeader, RecordKind, RecordReader} from './tls-records.js';

/** Credit keeps the frames that wait far below this, unless the peer makes requests and never reads the answers. */
const MAX_UNSENT_BYTES = 1024 * MiB;

/** Works through the bytes of a host block. It has a reference of its own, so the block itself is never exposed. */
class Progress {
  readonly #block: Block;
  readonly #bytes: Uint8Array;
  #position = 0;

  constructor(block: Block) {
    this.#block = block.share();
    this.#bytes = new Uint8Array(block.byteLength > 0 ? this.#block.expose() : new ArrayBuffer(0));
  }

  get remaining(): number {
    return this.#bytes.length - this.#position;
  }

  next(length: number): Uint8Array {
    return this.#bytes.subarray(this.#position, (this.#position += length));
  }

  release(): void {
    this.#block.release();
  }
}

interface Send {
  stream: number;
  seq: number;
  body: Block;
  progress?: Progress;
  resolve(): void;
}

interface Receive {
  body: Block;
  progress?: Progress;
  resolve(body: Block | undefined): void;
}

/** Frames, bodies and heartbeats on one TLS session. Only one piece of a body is ever in the socket's queue. */
export class TlsChannel implements Channel {
  readonly transport = 'tls';
  readonly #sends = new Queue<Send>();
  readonly #receives = new Map<string, Receive>();
  readonly #heartbeat: NodeJS.Timeout;
  #listener: ChannelListener | undefined;
  #stopWatching = ignore;
  #closed = false;

  /** `socket` is paused, and `unread` came from it already. `interval` is that of our heartbeats. */
  constructor(
    private readonly socket: Socket,
    private readonly unread: Buffer,
    private readonly times: {peerTimeout: number; interval: number},
  ) {
    this.#heartbeat = setInterval(() => {
      if (socket.writableLength === 0) this.#write(recordHeader(RecordKind.Heartbeat, 0));
    }, times.interval).unref();
  }

  listen(listener: ChannelListener): void {
    this.#listener = listener;
    const reader = new RecordReader({
      frame: (bytes) => this.#closed || listener.frame(bytes),
      piece: (stream, seq, bytes) => this.#onPiece(bodyKey(stream, seq), bytes),
    });
    const read = (bytes: Buffer): void => this.#guard(() => reader.push(bytes));
    // Later, so that the caller has finished setting up.
    queueMicrotask(() => {
      read(this.unread);
      if (this.#closed) return;
      this.#stopWatching = watchPeer(this.socket.on('data', read), this.times.peerTimeout, (error) =>
        this.#close(error),
      );
    });
  }

  sendFrame(bytes: Buffer): void {
    if (this.socket.writableLength > MAX_UNSENT_BYTES)
      this.#close(failure('LIMIT_EXCEEDED', `the peer has left ${MAX_UNSENT_BYTES / MiB} MiB of messages unread`));
    this.#write(recordHeader(RecordKind.Frame, bytes.length), bytes);
  }

  sendBody(stream: number, seq: number, body: Block): Promise<void> {
    if (this.#closed) return Promise.resolve(body.release());
    return new Promise((resolve) => {
      this.#sends.enqueue({stream, seq, body, resolve});
      if (this.#sends.size === 1) this.#guard(() => this.#sendPiece());
    });
  }

  receiveBody(stream: number, seq: number, byteLength: number, target?: Block): Promise<Block | undefined> {
    if (this.#closed) return Promise.resolve(void target?.release());
    const body = target ?? Block.allocate(byteLength);
    return new Promise((resolve) => this.#receives.set(bodyKey(stream, seq), {body, resolve}));
  }

  cancelReceive(stream: number, seq: number): void {
    this.#settle(bodyKey(stream, seq), false);
  }

  close(): void {
    this.#close();
  }

  #write(header: Buffer, content?: Uint8Array, written?: (error?: Error | null) => void): void {
    // Whoever watches the socket hears why it is not writable.
    if (!this.socket.writable) return;
    this.socket.cork();
    this.socket.write(header);
    if (content) this.socket.write(content, written);
    this.socket.uncork();
  }

  #sendPiece(): void {
    const send = this.#sends.peek();
    if (!send) return;
    const progress = (send.progress ??= new Progress(send.body));
    const piece = progress.next(Math.min(progress.remaining, MAX_PIECE_BYTES));
    this.#write(recordHeader(RecordKind.Piece, piece.length, send.stream, send.seq), piece, (error) => {
      if (error || this.#closed) return;
      if (progress.remaining === 0) finish(this.#sends.dequeue() as Send);
      this.#guard(() => this.#sendPiece());
    });
  }

  #onPiece(key: string, bytes: Buffer): void {
    const receive = this.#receives.get(key);
    if (!receive) throw protocolError('a body came without credit');
    const progress = (receive.progress ??= new Progress(receive.body));
    if (bytes.length > progress.remaining) throw protocolError('a body is longer than was announced');
    progress.next(bytes.length).set(bytes);
    if (progress.remaining === 0) this.#settle(key, true);
  }

  #settle(key: string, succeeded: boolean): void {
    const receive = this.#receives.get(key);
    if (!receive) return;
    this.#receives.delete(key);
    receive.progress?.release();
    if (!succeeded) receive.body.release();
    receive.resolve(succeeded ? receive.body : undefined);
  }

  #guard(action: () => void): void {
    try {
      if (!this.#closed) action();
    } catch (error) {
      this.#close(asExchangeError(error));
    }
  }

  #close(error?: ExchangeError): void {
    if (this.#closed) return;
    this.#closed = true;
    clearInterval(this.#heartbeat);
    this.#stopWatching();
    this.socket.destroy();
    // Later, since the caller may be the listener. Node encrypts or copies a write at once, so no body is in use.
    setImmediate(() => {
      for (const send of this.#sends.drain()) finish(send);
      for (const key of this.#receives.keys()) this.#settle(key, false);
      this.#listener?.closed(error);
    });
  }
}

function finish(send: Send): void {
  send.progress?.release();
  send.body.release();
  send.resolve();
}
