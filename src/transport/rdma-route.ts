import {isIPv4, SocketAddress} from 'node:net';
import {addon} from '../native/addon.js';
import {obstacleToCards} from '../native/rdma-access.js';
import {allowedPorts, gidsOf, type RdmaPort, readAttribute} from '../native/rdma-ports.js';
import {hasModule} from '../native/ucx-choice.js';
import {isLoopback} from './address.js';
import {interfaceWith} from './interfaces.js';

/** Finding an address may take thousands of reads, and a whole cluster dials at once. */
const REMEMBERED_FOR = 10_000;
/** The other bit of a partition key tells full members from limited ones. */
const PKEY_BITS = 0x7fff;

/** How a link may use RDMA. The last two keep it in its interface's own VLAN or partition. */
export interface RdmaRoute {
  readonly ports: readonly string[];
  readonly gidIndex?: number;
  readonly partitionKey?: number;
}

const routes = new Map<string, RdmaRoute | undefined>();

/**
 * For a link whose socket has `ip` at this end. Gives the reason instead if this host has a card that the link cannot use,
 * and nothing if there is none that it should.
 */
export function rdmaRouteFrom(ip: string): RdmaRoute | string | undefined {
  const ports = isLoopback(ip) ? [] : allowedPorts();
  if (ports.length === 0) return undefined;
  const obstacle = obstacleToRdma();
  if (process.env.UCX_NET_DEVICES) return obstacle ?? {ports: ports.map(({name}) => name)};
  if (!routes.has(ip)) {
    routes.set(ip, routeOfAddress(ports, ip));
    setTimeout(() => routes.delete(ip), REMEMBERED_FOR).unref();
  }
  const route = routes.get(ip);
  if (route) return obstacle ?? route;
  const unasked = `${interfaceWith(ip) ?? ip} belongs to no RDMA card, and no other network is used unasked`;
  return `${unasked}; set UCX_NET_DEVICES=${ports[0].name} to use RDMA${obstacle ? `; besides, ${obstacle}` : ''}`;
}

/** What keeps this process from using any card, with the remedy. */
export function obstacleToRdma(): string | undefined {
  const noVerbs = 'no UCX with verbs was found; install UCX 1.18 or later with them, or name one in GPU_EXCHANGE_UCX';
  return obstacleToCards() ?? (hasModule(addon().ucx.folder, 'ib') ? undefined : noVerbs);
}

/** RoCE lists its interface's IP addresses. The hardware address of an IPoIB interface ends with its port's own. */
function routeOfAddress(ports: readonly RdmaPort[], ip: string): RdmaRoute | undefined {
  const canonical = (address: string): string => new SocketAddress({address, family: 'ipv6'}).address;
  const wanted = canonical(isIPv4(ip) ? `::ffff:${ip}` : ip.split('%')[0]);
  const guidOf = (address: string): string => address.replaceAll(':', '').slice(-16);
  // An alias, such as ib0:1, has no folder of its own.
  const folder = `/sys/class/net/${interfaceWith(ip)?.split(':')[0]}`;
  const guid = guidOf(readAttribute(folder, 'address'));
  for (const port of ports) {
    for (const {index, address, isRoutable} of gidsOf(port)) {
      if (port.isEthernet && isRoutable && canonical(address) === wanted) return {ports: [port.name], gidIndex: index};
      if (!port.isEthernet && guidOf(address) === guid)
        return {ports: [port.name], partitionKey: Number(readAttribute(folder, 'pkey')) & PKEY_BITS};
    }
  }
  return undefined;
}
