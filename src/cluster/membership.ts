import {createHash} from 'node:crypto';
import {homedir, tmpdir} from 'node:os';
import {join} from 'node:path';
import {fileURLToPath} from 'node:url';
import {failure} from '../errors.js';
import {MAX_PARTITIONS} from '../partition/partitioning.js';
import {parseAddress, requireHost} from '../transport/address.js';
import {invalid, requireAmount, requireInteger} from '../util/arguments.js';
import type {OptionNames} from '../util/options.js';
import {findLaunch, type Launch, numberFrom} from './launchers.js';

export interface MembershipOptions {
  /** Default: the launcher's. */
  rank?: number;
  /** Default: GPU_EXCHANGE_SIZE, else the launcher's, else 1. */
  size?: number;
  /**
   * 'host:port' of rank 0, or a file: URL that every rank can read.
   * Default: GPU_EXCHANGE_RENDEZVOUS, else one that is derived from the launcher's job.
   */
  rendezvous?: string;
  /** How long to wait for the other ranks. Default: GPU_EXCHANGE_JOIN_TIMEOUT, else 60,000. */
  joinTimeout?: number;
}

export const MEMBERSHIP_OPTIONS: OptionNames<MembershipOptions> = {
  rank: true,
  size: true,
  rendezvous: true,
  joinTimeout: true,
};

export interface Membership {
  rank: number;
  size: number;
  timeout: number;
  launch: Launch | undefined;
}

/** Rank 0 takes the first of `ports` that is free. `key` tells it from whatever else may listen on them. */
export interface PortRendezvous {
  host: string;
  ports: number[];
  key: string;
}

export interface FileRendezvous {
  path: string;
  spansHosts: boolean;
}

export type Rendezvous = PortRendezvous | FileRendezvous;

/** Below torchrun's 29400 and 29500, Kubernetes' node ports and the ports that Linux hands out. */
const DERIVED_PORTS = {first: 20_000, count: 9000, tried: 4};

/** Every rank joins the same groups in the same order, so this keeps one job's groups apart. */
let groupsDerived = 0;

export function resolveMembership(options: MembershipOptions): Membership {
  const timeout = requireAmount(
    'joinTimeout',
    options.joinTimeout ?? numberFrom('GPU_EXCHANGE_JOIN_TIMEOUT') ?? 60_000,
    1,
  );
  const launch = findLaunch();
  const givenSize = options.size ?? numberFrom('GPU_EXCHANGE_SIZE') ?? launch?.size;
  if (givenSize === undefined && launch && options.rank === undefined) {
    const remedy = 'set GPU_EXCHANGE_SIZE to their number, or to 1 for each process to work alone';
    throw failure('INVALID_ARGUMENT', `${launch.launcher} does not say how many ranks there are; ${remedy}`);
  }
  const size = requireInteger('size', givenSize ?? (options.rank ? undefined : 1), 1, MAX_PARTITIONS);
  const rank = size === 1 && !options.rank ? 0 : requireInteger('rank', options.rank ?? launch?.rank, 0, size - 1);
  // Ranks that the caller has numbered itself need not lie where the launcher's do.
  const isLaunchers = rank === launch?.rank && size === (launch.size ?? size);
  return {
    rank,
    size,
    timeout,
    launch: isLaunchers ? launch : launch && {launcher: launch.launcher, localRank: launch.localRank},
  };
}

/** Only for a group of more than one. */
export async function resolveRendezvous(options: MembershipOptions, {size, launch}: Membership): Promise<Rendezvous> {
  const given = options.rendezvous ?? process.env.GPU_EXCHANGE_RENDEZVOUS;
  if (given) return parseRendezvous(given, launch?.spansHosts ?? false);
  const derived = launch && (await derive(launch));
  if (derived) return derived;
  const remedy = "set GPU_EXCHANGE_RENDEZVOUS, or the option, to rank 0's host:port or to a file: URL";
  throw failure('INVALID_ARGUMENT', `a group of ${size} needs a rendezvous; ${remedy}`);
}

async function derive({launcher, job, spansHosts, firstHost}: Launch): Promise<Rendezvous | undefined> {
  if (job === undefined) return undefined;
  const digest = createHash('sha256')
    .update(JSON.stringify([launcher, job, groupsDerived++]))
    .digest();
  const key = digest.toString('hex', 0, 12);
  if (spansHosts === false) return {path: join(tmpdir(), `gpu-exchange-${process.geteuid?.()}-${key}`), spansHosts};
  if (!firstHost) {
    // As with the secret, a shared home needs no set-up.
    const state = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
    return {path: join(state, 'gpu-exchange', `rendezvous-${key}`), spansHosts: true};
  }
  const host = await firstHost();
  if (!host) return undefined;
  requireHost(`the address of the first host of ${launcher}`, host);
  const {first, count, tried} = DERIVED_PORTS;
  return {host, key, ports: Array.from({length: tried}, (_, i) => first + (digest.readUInt32LE(4 * i) % count))};
}

function parseRendezvous(rendezvous: string, spansHosts: boolean): Rendezvous {
  try {
    if (/^file:/.test(rendezvous)) return {path: fileURLToPath(rendezvous), spansHosts};
    const {host, port} = parseAddress('rendezvous', rendezvous);
    return {host, ports: [port], key: ''};
  } catch {
    throw invalid('rendezvous', "rank 0's host:port, or a file: URL", rendezvous);
  }
}
