import type {Device} from '../native/device.js';
import {MiB} from '../util/sizes.js';
import type {Budget} from './budget.js';
import type {LetGo} from './memory-run.js';

/** How many bodies' worth of copies may be on their way to one peer, while the budget has room for them. */
const BODIES_IN_TRANSIT = 8;

interface Peer {
  bytes: number;
  /** What each waits for, in the order in which they asked. */
  readonly waiting: Map<() => void, number>;
  /** Set while the first of them is called back, so that it may go ahead of the others. */
  isCallingBack?: boolean;
}

/**
 * Limits the bodies that have to be copied together, or read from disk, before they can be sent. Each peer may always
 * have one on its way, even beyond the limit. So reading never waits for spilling, nor for a peer that has stopped.
 */
export class Transit {
  readonly #peers = new Map<string, Peer>();

  constructor(private readonly budget: Budget) {}

  /** The size up to which small pieces are copied into one body. A GPU needs more to outweigh the cost of starting. */
  bodyBytes(device: Device | undefined): number {
    return Math.min(device ? 8 * MiB : MiB, Math.ceil(this.budget.limit / 16));
  }

  /** Gives nothing if `peer` has too much on its way, and then calls `retry` when it is that caller's turn. */
  admit(peer: string, bytes: number, retry?: () => void): LetGo | undefined {
    const state: Peer = this.#peers.get(peer) ?? {bytes: 0, waiting: new Map<() => void, number>()};
    const isInTurn = state.isCallingBack === true || state.waiting.size === 0;
    state.isCallingBack = false;
    if (!isInTurn || !this.#hasRoom(state, bytes)) {
      if (retry) state.waiting.set(retry, bytes);
      return undefined;
    }
    this.#peers.set(peer, state);
    // One more than its size, since a body may have no bytes.
    state.bytes += bytes + 1;
    return () => {
      state.bytes -= bytes + 1;
      this.#wake(state);
      if (state.bytes === 0 && this.#peers.get(peer) === state) this.#peers.delete(peer);
    };
  }

  #hasRoom(peer: Peer, bytes: number): boolean {
    const {used, limit} = this.budget;
    const bodies = used + bytes <= limit ? BODIES_IN_TRANSIT : 1;
    return peer.bytes === 0 || peer.bytes + bytes <= bodies * this.bodyBytes(undefined);
  }

  #wake(peer: Peer): void {
    for (const [retry, bytes] of peer.waiting) {
      if (!this.#hasRoom(peer, bytes)) return;
      peer.waiting.delete(retry);
      peer.isCallingBack = true;
      retry();
      peer.isCallingBack = false;
    }
  }
}
