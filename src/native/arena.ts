// Memory that a sender shares with one peer on its host, which then reads large bodies where they were made.
import {randomUUID} from 'node:crypto';
import {closeSync, openSync, readFileSync, readlinkSync} from 'node:fs';
import {KiB} from '../util/sizes.js';
import {addon, awaitNative, callNative} from './addon.js';
import {Block} from './block.js';
import type {ArenaHandle, PeerArenaHandle} from './types.js';

/** A smaller body goes through UCX. Mirrored in native/memory/arena_mapping.hpp. */
export const MIN_ARENA_BYTES = 128 * KiB;

const STRICT_OVERCOMMIT = '2';

/** How a peer finds an arena. The name is random, so that no other file can be taken for it. */
export interface ArenaAddress {
  pid: number;
  descriptor: number;
  name: string;
}

/** The sender's side. */
export class Arena {
  readonly handle: ArenaHandle;
  /** Valid until `hide()`. */
  readonly address: ArenaAddress;

  /** Throws where an arena cannot be had. */
  constructor() {
    // The kernel would then count a page only when it is touched, and refuse it with SIGBUS.
    if (readFileSync('/proc/sys/vm/overcommit_memory', 'utf8').trim() === STRICT_OVERCOMMIT)
      throw new Error('memory is not overcommitted');
    const name = `gpu-exchange-${randomUUID()}`;
    const {handle, descriptor} = addon().createArena(name);
    this.handle = handle;
    this.address = {pid: process.pid, descriptor, name};
  }

  /** Closes the descriptor, which only the handshake needs. */
  hide(): void {
    addon().hideArena(this.handle);
  }

  /** Gives the peer the bytes of `body`, and returns their offset; or 0, if they are not in the arena. */
  handOver(body: Block): number {
    return callNative((native) => native.handOver(this.handle, body.id));
  }

  /** Like `handOver()`, for a copy of the bytes. Gives 0 if there is no room. */
  handOverCopy(body: Block): Promise<number> {
    return awaitNative(async (native) => native.copyIntoArena(this.handle, body.id));
  }

  close(): void {
    addon().closeArena(this.handle);
  }
}

/** The receiver's side. */
export class PeerArena {
  readonly #handle: PeerArenaHandle;

  /** Throws if the arena cannot be reached. */
  constructor({pid, descriptor, name}: ArenaAddress) {
    const path = `/proc/${pid}/fd/${descriptor}`;
    if (readlinkSync(path) !== `/memfd:${name} (deleted)`) throw new Error('the file is not the arena');
    // Pages stay charged to the group that touched them first, so tables that we keep would count against the sender.
    if (readFileSync(`/proc/${pid}/cgroup`, 'utf8') !== readFileSync('/proc/self/cgroup', 'utf8'))
      throw new Error('the sender is in another control group');
    const file = openSync(path, 'r+');
    try {
      this.#handle = addon().mapPeerArena(file, pid);
    } finally {
      closeSync(file);
    }
  }

  /** The sender gets the bytes back when the last reference to them has gone. */
  take(offset: number, byteLength: number): Block {
    return new Block(
      callNative((native) => native.takeFromArena(this.#handle, offset, byteLength)),
      byteLength,
    );
  }

  /** The blocks that have been taken stay valid. */
  close(): void {
    addon().closePeerArena(this.#handle);
  }
}
