// Starts one child after another while a worker thread loads UCX, and prints the data limit of each.
import {execFileSync} from 'node:child_process';
import {once} from 'node:events';
import {isMainThread, Worker, workerData} from 'node:worker_threads';
import {addon} from '../../../dist/internals.js';

if (isMainThread) {
  const limitOfChild = () => execFileSync('sh', ['-c', 'ulimit -d'], {encoding: 'utf8'});
  const limits = [limitOfChild()];
  const isLoaded = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL(import.meta.url), {workerData: isLoaded});
  await once(worker, 'online');
  while (!Atomics.load(isLoaded, 0)) limits.push(limitOfChild());
  console.log(JSON.stringify(limits));
} else {
  try {
    addon();
  } finally {
    Atomics.store(workerData, 0, 1);
  }
}
