import {spawnSync} from 'node:child_process';
import {existsSync} from 'node:fs';
import {machine} from 'node:os';
import {dirname, join, resolve} from 'node:path';
import {type ExchangeError, failure, messageOf, quote} from '../errors.js';
import {obstacleToCards} from './rdma-access.js';
import {allowedPorts} from './rdma-ports.js';

const LIBRARY = 'libucp.so.0';
const OLDEST = {major: 1, minor: 18};
/** It cannot make a TCP link over loopback. */
const FAULTY = '1.20.1';

export interface Preload {
  /** Returns the library's path and version. */
  load(library: string, isBundled: boolean): {library: string; version: string};
}

/** The UCX that this process has loaded. */
export interface Ucx {
  readonly version: string;
  readonly folder: string;
  readonly origin: 'bundled' | 'from GPU_EXCHANGE_UCX' | 'found on this host';
}

/** Whether the UCX whose libraries are in `folder` was built with verbs, or with CUDA. */
export const hasModule = (folder: string, name: 'ib' | 'cuda'): boolean =>
  existsSync(join(folder, `ucx/libuct_${name}.so.0`));

/**
 * Loads the UCX that GPU_EXCHANGE_UCX names. Otherwise a process that can use an RDMA card gets one of the host's with
 * verbs, if one suits, and any other the bundled one. `native` is the folder of the addon.
 */
export function loadUcx(preload: Preload, native: string): Ucx {
  const load = (path: string, origin: Ucx['origin']): Ucx => {
    const {library, version} = preload.load(path, origin === 'bundled');
    return {version, folder: dirname(library), origin};
  };
  const {GPU_EXCHANGE_UCX: setting} = process.env;
  if (setting && setting !== 'bundled') return loadNamed(setting, (path) => load(path, 'from GPU_EXCHANGE_UCX'));
  const hasUseForVerbs = !setting && allowedPorts().length > 0 && !obstacleToCards();
  const found = hasUseForVerbs && usualFolders().find((folder) => suits(folder, native));
  return found
    ? load(join(found, LIBRARY), 'found on this host')
    : load(join(native, 'libucx/lib', LIBRARY), 'bundled');
}

/** `setting` is 'system', a prefix, a library folder or the library itself. */
function loadNamed(setting: string, load: (library: string) => Ucx): Ucx {
  const refusal = (problem: string, cause?: unknown): ExchangeError =>
    failure(
      'UNSUPPORTED',
      `GPU_EXCHANGE_UCX is ${quote(setting)}, ${problem}; unset it to use the bundled UCX, or one that this host has for its RDMA card`,
      {
        cause,
      },
    );
  const candidates = ['lib', 'lib64', '.'].map((folder) => resolve(setting, folder, LIBRARY));
  if (/\.so[.\d]*$/.test(setting)) candidates.push(resolve(setting));
  const library = setting === 'system' ? LIBRARY : candidates.find((path) => existsSync(path));
  if (!library) throw refusal(`which holds no ${LIBRARY}`);

  let ucx: Ucx;
  try {
    ucx = load(library);
  } catch (cause) {
    throw refusal(`which cannot be loaded (${messageOf(cause)})`, cause);
  }
  if (isRecent(ucx.version)) return ucx;
  throw refusal(
    `which is UCX ${ucx.version}, but ${OLDEST.major}.${OLDEST.minor} or a later ${OLDEST.major}.x is needed`,
  );
}

function isRecent(version: string): boolean {
  const [major, minor] = version.split('.').map(Number);
  return major === OLDEST.major && minor >= OLDEST.minor;
}

/** What the environment points to comes first, as a cluster's modules set it; then the vendors' places and the system's. */
function usualFolders(): string[] {
  const {LD_LIBRARY_PATH: path = '', HPCX_UCX_DIR, UCX_HOME, CONDA_PREFIX} = process.env;
  const prefixes = [
    HPCX_UCX_DIR,
    UCX_HOME,
    CONDA_PREFIX,
    '/opt/hpcx/ucx',
    '/opt/ucx',
    '/usr/local/ucx',
    '/usr/local',
    '/usr',
  ];
  const below = ['lib', 'lib64', `lib/${machine()}-linux-gnu`];
  const folders = prefixes.flatMap((prefix) => (prefix ? below.map((folder) => join(prefix, folder)) : []));
  return [...path.split(':'), ...folders].filter((folder) => folder.startsWith('/'));
}

/** A library cannot be unloaded, so another process tries it first. One without CUDA would cost a GPU its direct links. */
function suits(folder: string, native: string): boolean {
  if (!hasModule(folder, 'ib') || (existsSync('/proc/driver/nvidia') && !hasModule(folder, 'cuda'))) return false;
  const trial = `const [, native, ucx] = process.argv, {version} = require(native + '/preload.node').load(ucx, false);
    require(native + '/gpu_exchange.node'), version`;
  const {status, stdout} = spawnSync(process.execPath, ['--print', trial, native, join(folder, LIBRARY)], {
    env: {...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1'},
    encoding: 'utf8',
    timeout: 60_000,
  });
  return status === 0 && isRecent(stdout) && stdout.trim() !== FAULTY;
}
