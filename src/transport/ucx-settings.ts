import {isIPv6} from 'node:net';
import {lockableBytes} from '../native/rdma-access.js';
import {tcpInterfaces} from './interfaces.js';
import type {RdmaRoute} from './rdma-route.js';

/** A way for UCX to reach a peer. The first two are kinds of shared memory. `ip` is the link's address at this end. */
export type Medium = {kind: 'sysv' | 'posix'} | {kind: 'rdma'; route: RdmaRoute} | {kind: 'tcp'; ip: string};

type Settings = Record<string, string>;

export const isSharedMemory = ({kind}: Medium): boolean => kind === 'sysv' || kind === 'posix';

/**
 * Each rendezvous threshold stays below its segment size, because an eager message of several fragments never completes if
 * its sender dies.
 */
export function ucxSettings(medium: Medium, withDevice: boolean): Settings {
  // Left to itself, UCX stages through device memory, of which every worker takes 512 MiB.
  const cuda = withDevice && {MAX_RNDV_RAILS: '1', RNDV_FRAG_MEM_TYPES: 'host'};
  if (medium.kind === 'tcp') return {...cuda, ...tcpSettings(medium.ip), TLS: allBut('ib', withDevice)};
  // DC is made for a worker with many peers.
  if (medium.kind === 'rdma') return {...cuda, ...rdmaSettings(medium.route), TLS: allBut('tcp,dc_mlx5', withDevice)};
  // Not cma, which can report success after reading a buffer that its sender has reused.
  return {...cuda, ...queueSettings(medium.kind), TLS: withDevice ? `${medium.kind},cuda_copy,cuda_ipc` : medium.kind};
}

const allBut = (transports: string, withDevice: boolean): string =>
  `^sm,self,${transports},${withDevice ? 'cuda_ipc' : 'cuda'}`;

/** Large bodies go through arenas, so a short queue is no slower. POSIX memory is all taken at once, and gets half. */
function queueSettings(kind: 'sysv' | 'posix'): Settings {
  const slots = kind === 'sysv' ? 32 : 16;
  return {
    MM_ERROR_HANDLING: 'y',
    // Its check opens a file, and would end a sound link while no descriptor is free. The socket tells of a death sooner.
    KEEPALIVE_INTERVAL: 'inf',
    // 64K hangs.
    MM_SEG_SIZE: '24K',
    MM_FIFO_SIZE: String(slots),
    // A buffer for each slot, and the few that are being read. UCX would make 512, and touch a page of each.
    MM_RX_BUFS_GROW: String(slots + 2),
    RNDV_THRESH: '16K',
  };
}

function tcpSettings(ip: string): Settings {
  return {
    NET_DEVICES: tcpInterfaces(ip),
    TCP_AF_PRIO: isIPv6(ip) ? 'inet6' : 'inet',
    // Otherwise one peer whose port is filtered blocks the thread, and every other link, for minutes.
    TCP_CONN_NB: 'y',
    TCP_TX_SEG_SIZE: '256K',
    TCP_RX_SEG_SIZE: '256K',
    RNDV_THRESH: '128K',
  };
}

/** UCX sizes a worker's queues for hundreds of peers, and pins 56 MiB. Ours carry one peer's frames; bodies bypass them. */
function rdmaSettings({ports, gidIndex, partitionKey}: RdmaRoute): Settings {
  const lockable = lockableBytes();
  const defaults: Settings = {
    IB_RX_QUEUE_LEN: '127',
    IB_RX_BUFS_GROW: '144',
    IB_TX_QUEUE_LEN: '128',
    IB_TX_BUFS_GROW: '128',
    RC_FC_WND_SIZE: '64',
    ...(gidIndex !== undefined && {IB_GID_INDEX: String(gidIndex)}),
    ...(partitionKey && {IB_PKEY: `0x${partitionKey.toString(16)}`}),
    ...(lockable < Infinity && {RCACHE_MAX_SIZE: String(Math.floor(lockable / 4))}),
  };
  const unset = Object.entries(defaults).filter(([name]) => !process.env[`UCX_${name}`]);
  return {...Object.fromEntries(unset), NET_DEVICES: ports.join(','), RNDV_THRESH: '8200'};
}
