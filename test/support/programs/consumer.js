// Reads a partition of what producer.js serves, checking the ids, and never disposes of a table.
import {once} from 'node:events';
import {Communicator, ExchangeSource} from 'gpu-exchange';
import {options, peakMemory, report} from './common.js';

const {stopAfter = Infinity, pauseAfter, busyTime = 0} = options;
const resumed = pauseAfter && once(process, 'message');
const node = await Communicator.create(options.node);
const source = new ExchangeSource(node, {taskId: 'task', partition: 0, ...options.source});
let [rows, tables, misplaced] = [0, 0, 0];
for await (const table of source) {
  const ids = table.toArrow().getChild('id').toArray();
  if (ids[0] !== (rows | 0) || ids.at(-1) !== ((rows + ids.length - 1) | 0)) misplaced++;
  rows += ids.length;
  // A slow reader that never yields to the event loop of its own accord.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, busyTime);
  if (++tables === stopAfter) await report('stopped').then(() => new Promise(() => {}));
  if (tables === pauseAfter) await resumed;
}
// The communicator is left open: being idle, it must not keep the process alive.
await report({rows, misplaced, stats: source.stats(), peakMemory: peakMemory()});
