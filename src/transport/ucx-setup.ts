import {failure, messageOf} from '../errors.js';
import {isObject} from '../util/arguments.js';
import {Deferred} from '../util/async.js';
import {publisher} from '../util/diagnostics.js';
import {deadline} from '../util/timers.js';
import {isLoopback} from './address.js';
import {ArenaSetup} from './arena-setup.js';
import type {Channel} from './channel.js';
import {directFrom, TRIAL_SIZES} from './direct-trial.js';
import type {HandshakeWire} from './handshake-wire.js';
import {hostIdentity, isSameMachine} from './host.js';
import type {Identity, Introduction, Transport} from './identity.js';
import type {Message} from './message.js';
import {UcxChannel} from './ucx-channel.js';
import {type Medium, ucxSettings} from './ucx-settings.js';

// The end of a handshake. Both sides take the same steps and tell each other how each went, so they always agree on
// whether a medium works.

const APART = 'the peer has another user, or IPC, network or PID namespace';

/** A medium does not work, on one side or the other. */
class Unusable extends Error {}

const publishTrial = publisher('link:trial');
const mappedProcesses = new Set<number>();
let hasWarned = false;

export async function setUpUcx(
  wire: HandshakeWire,
  self: Identity,
  offer: Message,
): Promise<Omit<Introduction, 'peer'>> {
  const required = requirementOf(self.transport, offer.text('transport'));
  const [ourHost, theirHost] = [hostIdentity(), offer.has('host') ? offer.text('host') : ''];
  let fallback: string | undefined;
  if (required !== 'network' && ourHost === theirHost) {
    const outcome = await attempt(wire, self, 'shm', offer);
    if (!(outcome instanceof Unusable)) return {channel: outcome};
    fallback = outcome.message;
  } else if (required !== 'network' && isSameMachine(ourHost, theirHost)) {
    fallback = APART;
  }
  if (required === 'shm')
    throw failure(
      'UNSUPPORTED',
      `shared memory is required, but cannot be used: ${fallback ?? 'the peer is on another host'}`,
    );

  if (self.loopbackOnly && !isLoopback(wire.socket.localAddress ?? '127.0.0.1')) {
    const remedy = 'create it with the host option set to an address of this machine that the peer can reach';
    throw failure('INVALID_ARGUMENT', `the communicator at ${self.address} is confined to loopback; ${remedy}`);
  }
  const outcome = await attempt(wire, self, 'network', offer);
  if (outcome instanceof Unusable) throw failure('UNREACHABLE', `the network could not be set up: ${outcome.message}`);
  if (fallback) warnOnce(fallback);
  return {channel: outcome, fallback};
}

function requirementOf(ours: Transport, theirs: string): Transport {
  const required = (['shm', 'network'] as const).filter((medium) => medium === ours || medium === theirs);
  if (required.length > 1) throw failure('UNSUPPORTED', 'one side requires shared memory, and the other the network');
  return required.at(0) ?? 'auto';
}

async function attempt(
  wire: HandshakeWire,
  self: Identity,
  medium: Medium,
  offer: Message,
): Promise<Channel | Unusable> {
  const channel = openChannel(wire, self, medium, offer);
  const arenas = medium === 'shm' ? new ArenaSetup() : undefined;
  let isTrying = false;
  try {
    const worker = await step(wire, 'worker', async () => ({
      ...arenas?.offer,
      address: (await channel.address).toString('base64'),
    }));
    const address = Buffer.from(worker.text('address'), 'base64');
    const mapped = arenas?.mapPeer(worker);
    let trial: true | undefined;
    const endpoint = await step(wire, 'endpoint', async () => {
      await channel.connect(address);
      trial = (await channel.isWorthTrying()) || undefined;
      return {trial, mapped};
    });
    const sizes = endpoint.has('trial') && trial && TRIAL_SIZES[medium];
    isTrying = Boolean(sizes);
    if (sizes) channel.expectTrial(sizes);
    // The peer's probe is on its way by now, however busy its JavaScript is.
    await step(wire, 'ready', () =>
      inTime(self, channel.probed, "nothing came through UCX; a firewall may block UCX's ports"),
    );
    if (sizes) channel.minDirectBytes = await tryDirect(wire, self, channel, sizes);
    wire.finish();
    channel.tieTo(wire.socket, self.peerTimeout);
    return arenas?.finish(channel, endpoint.has('mapped')) ?? channel;
  } catch (error) {
    arenas?.close();
    channel.close();
    if (!(error instanceof Unusable)) throw error;
    // A peer that has just died fails a step too. Only one that answers shows that the medium is at fault.
    wire.send({type: 'abandon'});
    await wire.expect('abandon');
    if (!isTrying) return error;
    // Device memory may be all that the medium cannot carry, and staging does without.
    publishTrial(() => ({address: self.address, report: error.message}));
    return attempt(wire, {...self, device: undefined}, medium, offer);
  }
}

/** Resolves to the size from which device memory goes directly in both directions, if there is one. */
async function tryDirect(
  wire: HandshakeWire,
  self: Identity,
  channel: UcxChannel,
  sizes: readonly number[],
): Promise<number | undefined> {
  let report = '';
  const theirs = await step(wire, 'trial', async () => {
    report = await inTime(self, channel.sendTrial(), 'device memory did not get through UCX');
    return {direct: directFrom(sizes, report)};
  });
  const ours = directFrom(sizes, report);
  const size = theirs.has('direct') && ours ? Math.max(ours, theirs.count('direct')) : undefined;
  publishTrial(() => ({address: self.address, report, directFrom: size}));
  return size;
}

function inTime<T>({peerTimeout}: Identity, promise: Promise<T>, problem: string): Promise<T> {
  const late = new Deferred<T>();
  const cancel = deadline(peerTimeout, () => late.reject(problem));
  return Promise.race([promise, late.promise]).finally(cancel);
}

/**
 * Closing an endpoint unmaps all of its peer process's device memory, even what another endpoint is using. So only one
 * link between two processes gets CUDA IPC. The one with the lower pid decides, since it takes both to have it.
 */
function openChannel({socket}: HandshakeWire, self: Identity, medium: Medium, offer: Message): UcxChannel {
  const pid = offer.has('device') ? offer.count('device') : undefined;
  const decides = medium === 'shm' && pid !== undefined && pid > process.pid;
  const device = pid === undefined || (decides && mappedProcesses.has(pid)) ? undefined : self.device;
  const settings = ucxSettings(medium, socket.localAddress ?? '127.0.0.1', device !== undefined);
  const channel = new UcxChannel(self.thread, settings, device);
  if (decides && device) {
    mappedProcesses.add(pid);
    void channel.gone.then(() => mappedProcesses.delete(pid));
  }
  return channel;
}

/** Sends the fields that `work` gives, or its problem, and returns the peer's message for the same step. */
async function step(wire: HandshakeWire, type: string, work: () => Promise<object | void>): Promise<Message> {
  const ours = new Deferred<{problem?: string} | void>();
  const arriving = wire.expect(type);
  work().then(ours.resolve, (error: unknown) =>
    ours.resolve({problem: messageOf((isObject(error) && error.cause) || error)}),
  );
  // Our work may be waiting for what the peer has failed to do.
  arriving.then((theirs) => theirs.has('problem') && ours.resolve(), ours.reject);
  // A refusal that came just before the connection closed says more than the closing does.
  const fields = await wire.during(ours.promise).catch((error: unknown) => arriving.then(() => Promise.reject(error)));
  wire.send({...fields, type});
  const theirs = await arriving;
  if (fields?.problem) throw new Unusable(fields.problem);
  if (theirs.has('problem')) throw new Unusable(`at the peer, ${theirs.printable('problem')}`);
  return theirs;
}

function warnOnce(reason: string): void {
  if (hasWarned) return;
  hasWarned = true;
  const problem = `gpu-exchange cannot share memory with a peer on this machine, and uses the network instead (${reason})`;
  process.emitWarning(`${problem}. Set transport to 'network' if that is intended.`, {code: 'GPU_EXCHANGE_NO_SHM'});
}
