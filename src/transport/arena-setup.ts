import {Arena, PeerArena} from '../native/arena.js';
import {ArenaChannel} from './arena-channel.js';
import type {Channel} from './channel.js';
import type {Message} from './message.js';

/** The part of a handshake in which each side maps the other's arena. If either cannot, UCX carries every body. */
export class ArenaSetup {
  readonly #own = process.env.GPU_EXCHANGE_ARENA === 'off' ? undefined : unlessThrown(() => new Arena());
  #theirs: PeerArena | undefined;

  /** The fields that tell the peer where our arena is. */
  get offer(): object | undefined {
    const address = this.#own?.address;
    return address && {arena: address.name, pid: address.pid, descriptor: address.descriptor};
  }

  /** Returns true if both arenas are mapped here now. */
  mapPeer(offer: Message): true | undefined {
    if (!this.#own || !offer.has('arena')) return undefined;
    const address = {name: offer.text('arena'), pid: offer.count('pid'), descriptor: offer.count('descriptor')};
    this.#theirs = unlessThrown(() => new PeerArena(address));
    return this.#theirs && true;
  }

  /** The channel for the link, which takes over the arenas. */
  finish(channel: Channel, hasPeerMapped: boolean): Channel {
    this.#own?.hide();
    if (this.#own && this.#theirs && hasPeerMapped) return new ArenaChannel(channel, this.#own, this.#theirs);
    this.close();
    return channel;
  }

  close(): void {
    this.#own?.close();
    this.#theirs?.close();
  }
}

function unlessThrown<T>(make: () => T): T | undefined {
  try {
    return make();
  } catch {
    return undefined;
  }
}
