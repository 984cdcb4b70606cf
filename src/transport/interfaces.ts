import {networkInterfaces} from 'node:os';
import {failure, quote} from '../errors.js';
import {rdmaPorts} from '../native/rdma-ports.js';
import {isLoopback} from './address.js';

export function interfaceWith(ip: string): string | undefined {
  return Object.entries(networkInterfaces()).find(([, entries]) => entries?.some(({address}) => address === ip))?.[0];
}

/** UCX itself would only warn, and then fail each link as if the peer were at fault. One list may serve unlike hosts. */
export function checkNetDevices(): void {
  const setting = process.env.UCX_NET_DEVICES;
  if (!setting || isOpenEnded(setting)) return;
  const known = [...Object.keys(networkInterfaces()), ...rdmaPorts().map(({name}) => name)];
  // An RDMA device is a card and a port, as in mlx5_0:1.
  const cardOf = (name: string): string => name.split(':')[0];
  if (setting.split(',').some((name) => known.map(cardOf).includes(cardOf(name)))) return;
  const remedy = `unset it, or choose from ${known.join(', ')}`;
  throw failure('INVALID_ARGUMENT', `UCX_NET_DEVICES is ${quote(setting)}, which names no device here; ${remedy}`);
}

/**
 * The interfaces for TCP on a link whose socket has `ip` at this end. Left to itself, UCX listens on all of them, and may
 * dial a container bridge. A setting that names only RDMA cards leaves TCP the link's own.
 */
export function tcpInterfaces(ip: string): string {
  if (isLoopback(ip)) return 'lo';
  const setting = process.env.UCX_NET_DEVICES ?? '';
  const hasInterface =
    isOpenEnded(setting) || setting.split(',').some((name) => Object.hasOwn(networkInterfaces(), name));
  return hasInterface ? setting : (interfaceWith(ip) ?? 'all');
}

const isOpenEnded = (setting: string): boolean => setting === 'all' || setting.startsWith('^');
