import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {Group} from 'gpu-exchange';
import {folderFor} from './processes.js';
import {sequence} from './tables.js';

export const rendezvousFor = (t) => pathToFileURL(join(folderFor(t), 'rendezvous')).href;

export async function groupFor(t, size, options) {
  const shared = {size, rendezvous: rendezvousFor(t), transport: 'shm', ...options};
  const ranks = await Promise.all(sequence(size).map((rank) => Group.join({...shared, rank})));
  t.teardown(() => Promise.all(ranks.map((group) => group.close({timeout: 0}))));
  return ranks;
}
