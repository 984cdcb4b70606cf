// With --import: takes the guard that TEST_MUTATION names out of the library, as its modules load.
import {register} from 'node:module';

export const MUTATED_FILE = 'dist/chunks/core.js';

/** By name: the guard's text, and what takes its place. */
export const MUTATIONS = {
  'the event before tagSend': ['outgoing.then(whenReady)', 'outgoing'],
  'the wait before tagRecv': ['target?.then(whenReady)', 'target'],
  "the wait on the caller's stream": ['stream ?? []', '[]'],
  'the hold on a borrowed buffer': ['native.holdBehind(block.id, stream)', 'native'],
  "the wait for a borrowed table's data": [
    'native.gateStream(packed.block.id, stream)',
    'native.gateStream(packed.block.id, 2n)',
  ],
  "the wait until the caller's memory has been read": ['blocks[0].ready()', 'Promise.resolve()'],
};

export async function load(url, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  const [guard, replacement] = MUTATIONS[process.env.TEST_MUTATION];
  return url.endsWith(MUTATED_FILE) ? {...loaded, source: String(loaded.source).replace(guard, replacement)} : loaded;
}

// The hooks' own thread loads this file again, under another name.
if (process.env.TEST_MUTATION && !import.meta.url.endsWith('?hooks')) register(`${import.meta.url}?hooks`);
