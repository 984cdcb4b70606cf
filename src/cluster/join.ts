import {randomUUID} from 'node:crypto';
import {hasCode} from '../errors.js';
import {Device} from '../native/device.js';
import {formatAddress, parseAddress} from '../transport/address.js';
import {Communicator, COMMUNICATOR_OPTIONS, type CommunicatorOptions} from '../transport/communicator.js';
import {signalOf, type WaitOptions} from '../util/async.js';
import {only} from '../util/options.js';
import {everyInterface, listeningAs, outwardAddresses} from './interfaces.js';
import {Meetings} from './meetings.js';
import {
  type FileRendezvous,
  type Membership,
  type MembershipOptions,
  type PortRendezvous,
  resolveMembership,
  resolveRendezvous,
} from './membership.js';
import {joinMesh, type Mesh} from './mesh.js';
import {publishCard} from './rendezvous-file.js';
import {RollCall} from './roll-call.js';
import {answerSearches, Search} from './search.js';

export interface Joined {
  node: Communicator;
  rank: number;
  mesh: Mesh;
  meetings: Meetings;
}

/** Finds this process's place among the ranks, and links it to all of them. */
export async function joinRanks(given: CommunicatorOptions & MembershipOptions & WaitOptions): Promise<Joined> {
  const signal = signalOf(given);
  signal?.throwIfAborted();
  const self = resolveMembership(given);
  const rendezvous = self.size > 1 ? await resolveRendezvous(given, self) : undefined;
  const options = {
    ...only<CommunicatorOptions>(COMMUNICATOR_OPTIONS, given),
    device: given.device ?? (await deviceFor(self)),
  };
  const started = performance.now();

  const finish = async (node: Communicator, link: () => Promise<Mesh>): Promise<Joined> => {
    try {
      const meetings = new Meetings(Communicator.hubOf(node).routes, self.rank, self.size);
      return {node, rank: self.rank, meetings, mesh: await link()};
    } catch (error) {
      await node.close();
      throw error;
    }
  };
  if (rendezvous && self.rank > 0) {
    const found = await new Search(options, self, rendezvous).run(signal);
    return finish(found.node, () => joinMesh(found, self, self.timeout - (performance.now() - started), signal));
  }
  if (rendezvous && 'ports' in rendezvous) {
    const node = await listenAt(rendezvous, options, self);
    return finish(node, () => callRoll(node, rendezvous.key, self, signal));
  }
  const host = options.host ?? (rendezvous?.spansHosts ? everyInterface() : undefined);
  const node = await Communicator.create({...options, host});
  return finish(node, async () => {
    const key = randomUUID();
    const withdraw = rendezvous && (await announce(rendezvous, key, node, options));
    return callRoll(node, key, self, signal).finally(withdraw);
  });
}

/** The ranks of a host take its GPUs in turn. Where a launcher shows each rank only its own, that one is number 0. */
async function deviceFor({launch}: Membership): Promise<number | undefined> {
  if (!launch?.localRank) return undefined;
  try {
    return (Device.usual = launch.localRank % (await Device.count()));
  } catch (error) {
    if (hasCode(error, 'NO_DEVICE')) return undefined;
    throw error;
  }
}

async function listenAt(
  {host, ports}: PortRendezvous,
  options: CommunicatorOptions,
  {launch}: Membership,
): Promise<Communicator> {
  const chosen = options.host === undefined ? await listeningAs(host, launch?.spansHosts) : {host: options.host};
  const settings = {...options, host: chosen.host, advertise: options.advertise ?? chosen.advertise};
  for (let i = 0; ; i++) {
    try {
      return await Communicator.create({...settings, port: ports[i]});
    } catch (error) {
      if (i === ports.length - 1 || !hasCode(error, 'ALREADY_EXISTS')) throw error;
    }
  }
}

function announce(
  {path, spansHosts}: FileRendezvous,
  key: string,
  {address}: Communicator,
  options: CommunicatorOptions,
): Promise<() => Promise<void>> {
  const {port} = parseAddress('address', address);
  // Not every cluster can look its hosts up by name.
  const others = spansHosts && options.host === undefined && options.advertise === undefined ? outwardAddresses() : [];
  return publishCard(path, key, [address, ...others.map((host) => formatAddress({host, port}))]);
}

function callRoll(node: Communicator, key: string, self: Membership, signal: AbortSignal | undefined): Promise<Mesh> {
  const hub = Communicator.hubOf(node);
  const stopAnswering = answerSearches(hub, key);
  return new RollCall(hub, self, stopAnswering).run(signal);
}
