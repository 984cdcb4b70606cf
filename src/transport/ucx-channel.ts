import type {Socket} from 'node:net';
import {type ExchangeError, failure} from '../errors.js';
import {addon} from '../native/addon.js';
import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import {EventType, type ProgressHandle} from '../native/types.js';
import {Deferred, ignore} from '../util/async.js';
import {bodyKey, type Channel, type ChannelListener} from './channel.js';
import {watchPeer} from './liveness.js';
import {PeerLease} from './peer-lease.js';
import type {UcxThread} from './ucx-thread.js';

/** Shorter than any frame. */
const PROBE = Buffer.alloc(1);
const PROBE_BODY_BYTES = 65_536;

interface Receive {
  key: string;
  body: Block;
  resolve(body: Block | undefined): void;
}

/** A UCX worker and endpoint, beside the socket that introduced the peers and whose end is the first news of a death. */
export class UcxChannel implements Channel {
  transport = '';
  /** Set by the handshake, if a trial has gone well in both directions. */
  minDirectBytes: number | undefined;
  #mayBeDirect = false;
  readonly #progress: ProgressHandle;
  readonly #id: number;
  readonly #opened = new Deferred<Buffer>();
  readonly #connected = new Deferred();
  readonly #probed = new Deferred();
  readonly #tried = new Deferred<string>();
  readonly #gone = new Deferred();
  readonly #sends = new Map<number, () => void>();
  readonly #receives = new Map<number, Receive>();
  readonly #transferOfReceive = new Map<string, number>();
  #lastTransfer = 0;
  #listener: ChannelListener | undefined;
  readonly #early: ((listener: ChannelListener) => void)[] = [];
  #lease: PeerLease | undefined;
  #socket: Socket | undefined;
  #stopWatching = ignore;
  #closing = false;
  #error: ExchangeError | undefined;

  constructor(
    private readonly thread: UcxThread,
    settings: Record<string, string>,
    private readonly device: Device | undefined,
  ) {
    ({progress: this.#progress, id: this.#id} = thread.openLink(settings, device, (type, value) =>
      this.#onEvent(type, value),
    ));
  }

  get directDevice(): Device | undefined {
    return this.minDirectBytes === undefined ? undefined : this.device;
  }

  /** The worker's address, for the peer. */
  get address(): Promise<Buffer> {
    return this.#opened.promise;
  }

  /** Resolves once something from the peer has come through UCX, which an endpoint alone does not prove possible. */
  get probed(): Promise<void> {
    return this.#probed.promise;
  }

  /** Resolves once the worker has been destroyed. */
  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  connect(peerAddress: Buffer): Promise<void> {
    if (!this.#closing) addon().connectLink(this.#progress, this.#id, peerAddress);
    this.sendFrame(PROBE);
    return this.#connected.promise;
  }

  /**
   * Gets ready for a body from the peer. Gives a function that sends it ours, once the peer is ready too, and resolves when
   * both have arrived. Unlike a probe, a body takes full packets and registered memory.
   */
  expectBody(): () => Promise<void> {
    const arriving = this.receiveBody(0, 0, PROBE_BODY_BYTES).then((body) => (body?.release(), body !== undefined));
    return async () => {
      await this.sendBody(0, 0, Block.copyOf(new Uint8Array(PROBE_BODY_BYTES)));
      if (!(await arriving) || this.#closing) throw this.#error ?? failure('CLOSED', 'the link was closed');
    };
  }

  /** Once it is connected. UCX would never finish a trial on a device that has faulted. */
  async isWorthTrying(): Promise<boolean> {
    return this.#mayBeDirect && this.device !== undefined && !(await this.device.check());
  }

  /** Gets ready for the peer's trial of device memory. */
  expectTrial(sizes: readonly number[]): void {
    if (!this.#closing && this.device) addon().expectTrial(this.#progress, this.#id, this.device.number, sizes);
  }

  /** Sends the same sizes, which the peer must be expecting. Resolves to UCX's account, with a line for each. */
  sendTrial(): Promise<string> {
    if (!this.#closing) addon().sendTrial(this.#progress, this.#id);
    return this.#tried.promise;
  }

  /** Takes over the socket of a finished handshake, on which the peer now sends only heartbeats. */
  tieTo(socket: Socket, peerTimeout: number): void {
    if (this.#closing) return void socket.destroy();
    this.#socket = socket;
    // Our end of the socket must outlast our worker; see PeerLease.
    socket.allowHalfOpen = true;
    this.#stopWatching = watchPeer(socket, peerTimeout, (error) => this.#close(error));
  }

  listen(listener: ChannelListener): void {
    this.#listener = listener;
    // Later, so that the caller has finished setting up.
    this.#early.unshift(ignore);
    queueMicrotask(() => {
      for (const deliver of this.#early.splice(0)) deliver(listener);
    });
  }

  sendFrame(bytes: Buffer): void {
    if (!this.#closing) addon().sendFrame(this.#progress, this.#id, bytes);
  }

  sendBody(stream: number, seq: number, body: Block): Promise<void> {
    return new Promise((resolve) => {
      if (this.#closing) {
        resolve();
      } else {
        this.#sends.set(this.#startTransfer(body), resolve);
        addon().sendBody(this.#progress, this.#id, this.#lastTransfer, stream, seq, body.id);
      }
      body.release();
    });
  }

  receiveBody(stream: number, seq: number, byteLength: number, target?: Block): Promise<Block | undefined> {
    if (this.#closing) return Promise.resolve(void target?.release());
    const body = target ?? Block.allocate(byteLength);
    return new Promise((resolve) => {
      const key = bodyKey(stream, seq);
      this.#receives.set(this.#startTransfer(body), {key, body, resolve});
      this.#transferOfReceive.set(key, this.#lastTransfer);
      addon().receiveBody(this.#progress, this.#id, this.#lastTransfer, stream, seq, body.id);
    });
  }

  cancelReceive(stream: number, seq: number): void {
    const transfer = this.#transferOfReceive.get(bodyKey(stream, seq));
    if (transfer === undefined || this.#closing) return;
    addon().cancelReceive(this.#progress, this.#id, transfer);
    this.#lease?.settle(transfer);
    this.#settle(transfer, false);
  }

  close(): void {
    this.#close();
  }

  #startTransfer(body: Block): number {
    this.#lastTransfer++;
    if (body.device) (this.#lease ??= new PeerLease()).lend(this.#lastTransfer, body);
    return this.#lastTransfer;
  }

  /** The listener hears only once the thread has handed over what had already arrived. */
  #close(error?: ExchangeError): void {
    if (this.#closing) return;
    this.#closing = true;
    this.#error = error;
    const reason = error ?? failure('CLOSED', 'the link was closed');
    for (const step of [this.#opened, this.#connected, this.#probed, this.#tried]) step.reject(reason);
    this.#stopWatching();
    addon().closeLink(this.#progress, this.#id);
  }

  #onEvent(type: EventType, value: number | Buffer): void {
    if (typeof value === 'number') return this.#settle(value, true);
    switch (type) {
      case EventType.Frame:
        if (value.length === PROBE.length) return this.#probed.resolve();
        return this.#deliver((listener) => listener.frame(value));
      case EventType.Opened:
        return this.#opened.resolve(value);
      case EventType.MayBeDirect:
        this.#mayBeDirect = true;
        return;
      case EventType.Tried:
        return this.#tried.resolve(value.toString());
      case EventType.Connected:
        this.transport = value.toString().replace(/sysv|posix/, 'shm');
        return this.#connected.resolve();
      case EventType.Failed: {
        const cause = `UCX: ${value.toString()}`;
        const lost = failure('PEER_LOST', `the connection to the peer was lost (${cause})`, {cause});
        if (!this.#lease || !this.device) return this.#close(lost);
        // UCX fails a link whose device has faulted, which is no fault of the peer.
        return void this.device.check().then((fault) => this.#close(fault ?? lost));
      }
      case EventType.Exhausted:
        return this.#close(failure('LIMIT_EXCEEDED', value.toString()));
      case EventType.Closed:
        this.thread.forget(this.#id);
        this.#gone.resolve();
        if (this.#lease && this.#socket) this.#lease.endWith(this.#socket);
        else this.#socket?.destroy();
        for (const transfer of [...this.#sends.keys(), ...this.#receives.keys()]) this.#settle(transfer, false);
        this.#deliver((listener) => listener.closed(this.#error));
    }
  }

  #deliver(call: (listener: ChannelListener) => void): void {
    if (this.#listener && this.#early.length === 0) call(this.#listener);
    else this.#early.push(call);
  }

  #settle(transfer: number, succeeded: boolean): void {
    if (succeeded) this.#lease?.settle(transfer);
    this.#sends.get(transfer)?.();
    this.#sends.delete(transfer);
    const receive = this.#receives.get(transfer);
    if (!receive) return;
    this.#receives.delete(transfer);
    this.#transferOfReceive.delete(receive.key);
    if (!succeeded) receive.body.release();
    receive.resolve(succeeded ? receive.body : undefined);
  }
}
