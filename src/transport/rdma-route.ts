import {isIPv4, SocketAddress} from 'node:net';
import {addon} from '../native/addon.js';
import {allowedPorts, gidsOf, type RdmaPort, readAttribute} from '../native/rdma-ports.js';
import {hasModule} from '../native/ucx-choice.js';
import {GiB, KiB} from '../util/sizes.js';
import {isLoopback} from './address.js';
import {interfaceWith} from './interfaces.js';

/** A card pins every block that it moves, which the default budgets of a server and its readers must fit in. */
export const LEAST_LOCKED_BYTES = GiB;
const CAP_IPC_LOCK = 14n;

/** How a link may use RDMA. */
export interface RdmaRoute {
  readonly ports: readonly string[];
  /** Of the link's own address, on a card that has several. */
  readonly gidIndex?: number;
}

/**
 * For a link whose socket has `ip` at this end. Gives the reason instead if this host has a card that the link cannot use,
 * and nothing if there is none that it should.
 */
export function rdmaRouteFrom(ip: string): RdmaRoute | string | undefined {
  const ports = isLoopback(ip) ? [] : allowedPorts();
  if (ports.length === 0) return undefined;
  const route = process.env.UCX_NET_DEVICES ? {ports: ports.map(({name}) => name)} : routeOfAddress(ports, ip);
  if (route) return obstacleToRdma() ?? route;
  const unasked = `${interfaceWith(ip) ?? ip} belongs to no RDMA card, and no other network is used unasked`;
  return `${unasked}; set UCX_NET_DEVICES=${ports.map(({name}) => name).join(',')} to use RDMA`;
}

/** What keeps this process from using any card, with the remedy. */
export function obstacleToRdma(): string | undefined {
  if (!hasModule(addon().ucx.folder, 'ib'))
    return 'no UCX with verbs was found; install UCX 1.18 or later with them, or name one in GPU_EXCHANGE_UCX';
  const limit = lockableBytes();
  if (limit < LEAST_LOCKED_BYTES)
    return `only ${limit / KiB} KiB of memory may be locked; raise ulimit -l to unlimited, or give the container IPC_LOCK`;
  return undefined;
}

export function lockableBytes(): number {
  const capabilities = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(readAttribute('/proc/self/status'))?.[1] ?? 0}`);
  // The capability counts only outside user namespaces.
  const isPrivileged =
    (capabilities >> CAP_IPC_LOCK) & 1n && /^0 +0 +4294967295$/.test(readAttribute('/proc/self/uid_map'));
  return isPrivileged
    ? Infinity
    : Number(/^Max locked memory +(\d+)/m.exec(readAttribute('/proc/self/limits'))?.[1] ?? Infinity);
}

/** RoCE lists its interface's IP addresses. The hardware address of an IPoIB interface ends with its port's own. */
function routeOfAddress(ports: readonly RdmaPort[], ip: string): RdmaRoute | undefined {
  const canonical = (address: string): string => new SocketAddress({address, family: 'ipv6'}).address;
  const wanted = canonical(isIPv4(ip) ? `::ffff:${ip}` : ip.split('%')[0]);
  const guidOf = (address: string): string => address.replaceAll(':', '').slice(-16);
  // An alias, such as ib0:1, has no folder of its own.
  const hardware = readAttribute('/sys/class/net', interfaceWith(ip)?.split(':')[0] ?? '', 'address');
  for (const port of ports) {
    for (const {index, address, isRoutable} of gidsOf(port)) {
      if (port.isEthernet && isRoutable && canonical(address) === wanted) return {ports: [port.name], gidIndex: index};
      if (!port.isEthernet && guidOf(address) === guidOf(hardware)) return {ports: [port.name]};
    }
  }
  return undefined;
}
