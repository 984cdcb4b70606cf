import {failure, messageOf} from '../errors.js';
import {isObject} from '../util/arguments.js';
import {Deferred} from '../util/async.js';
import {deadline} from '../util/timers.js';
import {isLoopback} from './address.js';
import {ArenaSetup} from './arena-setup.js';
import type {Channel} from './channel.js';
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
  const late = new Deferred();
  let cancel: (() => void) | undefined;
  try {
    const worker = await step(wire, 'worker', async () => ({
      ...arenas?.offer,
      address: (await channel.address).toString('base64'),
    }));
    const address = Buffer.from(worker.text('address'), 'base64');
    const mapped = arenas?.mapPeer(worker);
    const endpoint = await step(wire, 'endpoint', async () => {
      await channel.connect(address);
      return {direct: channel.directDevice && true, mapped};
    });
    if (!endpoint.has('direct')) channel.directDevice = undefined;
    // The peer's probe is on its way by now, however busy its JavaScript is.
    cancel = deadline(self.peerTimeout, () =>
      late.reject("nothing came through UCX; a firewall may block UCX's ports"),
    );
    await step(wire, 'ready', () => Promise.race([channel.probed, late.promise]));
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
    return error;
  } finally {
    cancel?.();
  }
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
