// Takes an input's memory away from each operation, at each moment, and prints what became of them. It needs a pool of
// one thread, and a malloc that unmaps what is freed.
import {execFileSync} from 'node:child_process';
import {closeSync, openSync, readFileSync} from 'node:fs';
import {open} from 'node:fs/promises';
import {join} from 'node:path';
import {setImmediate} from 'node:timers/promises';
import {tableFromIPC} from 'apache-arrow';
import * as gx from 'gpu-exchange';
import {collect} from '../helpers/tables.js';
import {options} from './common.js';

const {folder, harm} = options;
const pipe = join(folder, 'pipe');
execFileSync('mkfifo', [pipe]);

const HARMS = {
  transfer: {
    allocate: (size) => new ArrayBuffer(size),
    takeAway(buffer) {
      // Closing the port that a message waits for frees the message.
      const {port1, port2} = new MessageChannel();
      port2.close();
      port1.postMessage(buffer, [buffer]);
    },
  },
  shrink: {allocate: (size) => new ArrayBuffer(size, {maxByteLength: size}), takeAway: (buffer) => buffer.resize(0)},
};

const group = await gx.Group.join({rank: 0, size: 1});
const node = await gx.Communicator.create();
const server = new gx.ExchangeServer(node);
new gx.RpcServer(node, {doExchange: (_, input) => input});
const client = new gx.RpcClient(node, node.address);
let tasks = 0;

/** Each resolves to tables that have the input's rows. */
const OPERATIONS = {
  from: async (input) => [await gx.PackedTable.from(input)],
  concat: async (input) => [await gx.concat([input])],
  partition: (input) => gx.partition(input, gx.hash(['name'], 3)),
  toIPCStream: async (input) => [await gx.PackedTable.from(Buffer.concat(await collect(gx.toIPCStream(input))))],
  async write(input) {
    const taskId = `task ${tasks++}`;
    const output = server.createOutput({taskId, partitioning: gx.single()});
    await output.write(input);
    await output.end();
    return collect(new gx.ExchangeSource(node, {address: node.address, taskId, partition: 0}));
  },
  shuffle: (input) => collect(group.shuffle(input, gx.hash(['name'], 3))),
  sort: (input) => collect(group.sort(input, ['id'])),
  doExchange: (input) => collect(client.doExchange('', [input])),
};

const FORMS = {
  table: {file: 'plain', inputOf: tableFromIPC},
  bytes: {file: 'plain', inputOf: (bytes) => bytes},
  lz4: {file: 'lz4', inputOf: (bytes) => bytes},
};

/** Each calls `start` and `takeAway`, and returns what the first did. */
const MOMENTS = {
  before: (start, takeAway) => (takeAway(), start()),
  called(start, takeAway) {
    const result = start();
    takeAway();
    return result;
  },
  // The pool's thread waits for the pipe, so the job is queued, with its addresses, while the memory goes.
  async queued(start, takeAway) {
    const opening = open(pipe, 'r');
    const result = start();
    for (let turn = 0; turn < 10; turn++) await setImmediate();
    takeAway();
    closeSync(openSync(pipe, 'w'));
    await (await opening).close();
    return result;
  },
};

/** Of the rows, in any order. */
function digestOf(batches) {
  let digest = 0;
  for (const {data} of batches) {
    const [{values: ids}, {valueOffsets, values}] = data.children;
    for (let row = 0; row < data.length; row++) digest += (ids[row] + 1) * (values[valueOffsets[row + 1] - 1] + 1);
  }
  return digest;
}

const expected = digestOf(tableFromIPC(readFileSync(join(folder, 'plain'))).batches);
const outcomeOf = (tables) =>
  tables.then(
    (all) => (digestOf(all.map((table) => table.toArrow())) === expected ? 'right' : 'wrong'),
    (error) => (error instanceof gx.ExchangeError ? error.code : String(error)),
  );

const outcomes = {};
for (const [form, {file, inputOf}] of Object.entries(FORMS)) {
  const contents = readFileSync(join(folder, file));
  // Loading a codec needs the pool.
  await gx.concat(contents);
  for (const [name, operation] of Object.entries(OPERATIONS)) {
    for (const [moment, run] of Object.entries(MOMENTS)) {
      const bytes = new Uint8Array(HARMS[harm].allocate(contents.length));
      bytes.set(contents);
      const input = inputOf(bytes);
      const takeAway = () => HARMS[harm].takeAway(bytes.buffer);
      outcomes[`${name} ${form} ${moment}`] = await run(() => outcomeOf(operation(input)), takeAway);
      if (bytes.length > 0) throw new Error('the memory could not be taken away');
    }
  }
}
console.log(JSON.stringify(outcomes));
await Promise.all([group.close({timeout: 0}), node.close({timeout: 0})]);
