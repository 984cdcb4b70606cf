import {setImmediate} from 'node:timers/promises';
import {setFlagsFromString} from 'node:v8';
import {runInNewContext} from 'node:vm';
import {MiB} from '../util/sizes.js';
import {isTurnOverdue, keepAlive} from '../util/timers.js';

// V8 counts ArrayBuffers against its heap limit, and starts a collection of the whole heap every few dozen megabytes of
// tables that nobody has freed. With GPU_EXCHANGE_GC=on we ask for a minor one first, which finds most of them.

const COLLECT_EVERY = 12 * MiB;

type Collect = (options?: {type: 'minor'}) => void;

let collect: Collect | undefined;
let uncollected = 0;

/** Notes bytes that are left to the garbage collector, or with a negative amount, that were freed without it. */
export function noteCollectable(bytes: number): void {
  uncollected = Math.max(uncollected + bytes, 0);
}

/**
 * Runs `makeTables`, after a collection if one is due. It comes first because an object that lives through two minor
 * collections, such as a promise, moves to where only a full one finds it, and keeps its table alive from there.
 */
export function afterCollecting<T>(makeTables: () => Promise<T>): Promise<T> {
  const isDue = uncollected >= COLLECT_EVERY;
  if (isDue) {
    uncollected = 0;
    if (process.env.GPU_EXCHANGE_GC === 'on') (collect ??= findCollect())({type: 'minor'});
  }
  // Dead buffers return to the pool only on a turn of the event loop, which the caller's own loop may never allow.
  return isDue || isTurnOverdue() ? makeTables().then(afterTurn) : makeTables();
}

/** Not `setImmediate(value)`: the Immediate would keep the value, and the stack of any error may keep the Immediate. */
async function afterTurn<T>(value: T): Promise<T> {
  await setImmediate();
  return value;
}

/** Resolves once the memory of every forgotten table is back in its pool. Slow, and changes no flag. */
export async function collectAll(): Promise<void> {
  if (globalThis.gc) globalThis.gc();
  else await collectThroughInspector();
  await setImmediate();
}

async function collectThroughInspector(): Promise<void> {
  const letExit = keepAlive();
  try {
    const {Session} = await import('node:inspector/promises');
    const session = new Session();
    session.connect();
    await session.post('HeapProfiler.collectGarbage');
    // The answer comes from within the inspector, which must have returned before the session ends.
    await setImmediate();
    session.disconnect();
  } catch {
    // Node may be built without an inspector, or forbid it. The caller then has only what V8 collects by itself.
  } finally {
    letExit();
  }
}

/** V8 ends the process if a flag is set while they are frozen, so there its own collections have to do. */
function findCollect(): Collect {
  const find = (): Collect | undefined => runInNewContext('globalThis.gc') as Collect | undefined;
  const isFrozen = process.execArgv.some((flag) => /^--freeze[-_]flags[-_]after[-_]init$/.test(flag));
  let found = find();
  if (!found && !isFrozen) {
    // The flag affects only contexts that are made while it is set, so the program never sees a `gc` global.
    setFlagsFromString('--expose-gc');
    found = find();
    setFlagsFromString('--no-expose-gc');
  }
  return found ?? (() => undefined);
}
