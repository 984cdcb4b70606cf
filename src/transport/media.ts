import {statfsSync} from 'node:fs';
import {failure} from '../errors.js';
import {GiB} from '../util/sizes.js';
import {isLoopback, unmapped} from './address.js';
import {hostIdentity, isSameMachine} from './host.js';
import type {Identity, Transport} from './identity.js';
import type {Message} from './message.js';
import {type RdmaRoute, rdmaRouteFrom} from './rdma-route.js';
import type {Medium} from './ucx-settings.js';

const APART = 'the peer has another user, or IPC, network or PID namespace';
/** A link takes four System V segments, of which a machine has 4,096. POSIX memory is not counted, but takes descriptors. */
const MOST_SYSV_PEERS = 32;

/** The media that are worth trying, best first, and why a better one is not among them. */
export interface Choice {
  media: Medium[];
  obstacle?: string;
}

/** What one side of a handshake can use. Both sides make the same choice from their two offers. */
export class Media {
  readonly #host = hostIdentity();
  readonly #ip: string;
  readonly #rdma: RdmaRoute | string | undefined;
  readonly #isCrowded: boolean;

  constructor(
    private readonly self: Identity,
    localAddress = '127.0.0.1',
  ) {
    this.#ip = unmapped(localAddress);
    this.#rdma = self.transport === 'shm' ? undefined : rdmaRouteFrom(this.#ip);
    this.#isCrowded = self.countPeers() > MOST_SYSV_PEERS && hasRoomInDevShm();
  }

  /** Our fields of the offer. */
  get offer(): object {
    return {
      host: this.#host,
      crowded: this.#isCrowded || undefined,
      [typeof this.#rdma === 'string' ? 'noRdma' : 'rdma']: typeof this.#rdma === 'object' ? true : this.#rdma,
    };
  }

  requirement(offer: Message): Transport {
    const asked = [this.self.transport, offer.text('transport')];
    const required = (['shm', 'network'] as const).filter((transport) => asked.includes(transport));
    if (required.length > 1) throw failure('UNSUPPORTED', 'one side requires shared memory, and the other the network');
    return required.at(0) ?? 'auto';
  }

  inMemory(offer: Message): Choice {
    const theirs = offer.has('host') ? offer.text('host') : '';
    if (this.#host !== theirs) return {media: [], obstacle: isSameMachine(this.#host, theirs) ? APART : undefined};
    return {media: this.#isCrowded || offer.has('crowded') ? [{kind: 'posix'}, {kind: 'sysv'}] : [{kind: 'sysv'}]};
  }

  overRdma(offer: Message): Choice {
    const ours = this.#rdma;
    if (typeof ours === 'string') return {media: [], obstacle: ours};
    if (!ours) return {media: []};
    if (offer.has('rdma')) return {media: [{kind: 'rdma', route: ours}]};
    const obstacle = offer.has('noRdma')
      ? `at the peer, ${offer.printable('noRdma')}`
      : 'the peer has no RDMA card to use';
    return {media: [], obstacle};
  }

  get tcp(): Medium {
    return {kind: 'tcp', ip: this.#ip};
  }

  checkNetworkIsAllowed(): void {
    if (!this.self.loopbackOnly || isLoopback(this.#ip)) return;
    const remedy = 'create it with the host option set to an address of this machine that the peer can reach';
    throw failure('INVALID_ARGUMENT', `the communicator at ${this.self.address} is confined to loopback; ${remedy}`);
  }
}

/** A container's is 64 MiB, which is left to others. */
function hasRoomInDevShm(): boolean {
  try {
    const {bavail, bsize} = statfsSync('/dev/shm');
    return bavail * bsize > GiB;
  } catch {
    return false;
  }
}
