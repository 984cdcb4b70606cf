// Another thread keeps damaging and mending the buffers of a table while kernels read it. Prints how often each layout
// came through and was refused. A result that is not well formed, or any other error, ends the program.
import {once} from 'node:events';
import {readFileSync} from 'node:fs';
import {join} from 'node:path';
import {isMainThread, parentPort, Worker} from 'node:worker_threads';

/** Changes a few words of the buffers at a time, by a little or a lot, until `state[0]` is set. */
function scribble({buffers, state}) {
  const pick = (count) => Math.floor(Math.random() * count);
  parentPort.postMessage('started');
  while (Atomics.load(state, 0) === 0) {
    const words = buffers[pick(buffers.length)];
    const at = pick(4) === 0 ? 0 : pick(words.length);
    const old = words.slice(at, at + 1 + pick(4));
    const damage = [old[0] + 1, old[0] + 40, ~old[0], 2 ** 31 - 1, 2 ** 30, 0][pick(6)];
    words.fill(damage, at, at + old.length);
    // These waits set the pace of the damage; nothing depends on their length.
    Atomics.wait(state, 0, 0, Math.random() / 20);
    words.set(old, at);
    Atomics.wait(state, 0, 0, Math.random() / 10);
  }
  parentPort.postMessage('stopped');
}

/** The buffers that say where a column's values are. */
function guidesOf({valueOffsets, values, typeIds, nullBitmap, children, dictionary}) {
  const own = [valueOffsets ?? values, typeIds, nullBitmap].filter((view) => view?.byteLength >= 4);
  return [
    ...own.map(({buffer, byteOffset, byteLength}) => new Int32Array(buffer, byteOffset, byteLength >> 2)),
    ...[...children, ...(dictionary?.data ?? [])].flatMap(guidesOf),
  ];
}

async function main({folder, layouts, rounds}) {
  const {tableFromIPC} = await import('apache-arrow');
  const {hash, PackedTable, partition, range, roundRobin} = await import('gpu-exchange');
  const worker = new Worker(new URL(import.meta.url));
  const counts = {};
  for (const layout of layouts) {
    const contents = readFileSync(join(folder, layout));
    const bytes = new Uint8Array(new SharedArrayBuffer(contents.length));
    bytes.set(contents);
    const table = tableFromIPC(bytes);
    const partitionings = [roundRobin(1), roundRobin(7)];
    if (!layout.endsWith('union')) partitionings.push(hash(['value'], 7), range(['value'], table.slice(1, 2)));

    const state = new Int32Array(new SharedArrayBuffer(4));
    worker.postMessage({buffers: guidesOf(table.batches[0].data.children[0]), state});
    await once(worker, 'message');
    const count = (counts[layout] = {made: 0, refused: 0});
    for (let round = 0; round < rounds || count.made === 0 || count.refused === 0; round++) {
      const pieces = await partition(table, partitionings[round % partitionings.length]).catch((error) => {
        // An offset that changes between two passes can make a column look larger than any table.
        if (!['CORRUPT_DATA', 'LIMIT_EXCEEDED'].includes(error.code)) throw error;
      });
      count[pieces ? 'made' : 'refused']++;
      for (const piece of pieces ?? []) {
        // A copy validates what it reads.
        (await PackedTable.from(piece)).free();
        piece.free();
      }
    }
    Atomics.store(state, 0, 1);
    await once(worker, 'message');
  }
  await worker.terminate();
  console.log(JSON.stringify(counts));
}

if (isMainThread) await main(JSON.parse(process.argv[2]));
else parentPort.on('message', scribble);
