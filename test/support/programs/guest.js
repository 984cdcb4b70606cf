// Things that a program may do while tables are moving. Each must go as it would without this package.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {once} from 'node:events';
import {setImmediate} from 'node:timers/promises';
import {isMainThread, parentPort, Worker, workerData} from 'node:worker_threads';
import {makeVector, Table} from 'apache-arrow';
import {Communicator, ExchangeServer, ExchangeSource, single} from 'gpu-exchange';
import {addon} from '../../../dist/internals.js';
import {until} from '../helpers/exchange.js';
import {settled} from '../helpers/party.js';
import {attachedSegmentsOf, descriptorsOf, progressThreadsOf} from '../helpers/resources.js';
import {idsOnly, MiB} from '../helpers/tables.js';
import {options} from './common.js';

const table = idsOnly(MiB);
function* endless() {
  for (;;) yield table;
}

async function serve(taskId, server, input = endless()) {
  const output = server.createOutput({taskId, partitioning: single()});
  await output.write(input).catch(() => {});
  return output;
}

async function pair() {
  const nodes = [await Communicator.create(options.node), await Communicator.create(options.node)];
  const server = new ExchangeServer(nodes[0], {memoryLimit: 16 * MiB, spill: false});
  const read = (taskId, more) =>
    new ExchangeSource(nodes[1], {address: nodes[0].address, taskId, partition: 0, ...more});
  return {nodes, server, read, close: () => Promise.all(nodes.map((node) => node.close({timeout: 0})))};
}

async function underTraffic() {
  const {server, read, close} = await pair();
  const source = read('task');
  serve('task', server);
  (async () => {
    for await (const table of source) table.dispose();
  })().catch(() => {});
  await until(() => source.stats().tables > 3);
  return close;
}

const startWorker = (workerData) => new Worker(new URL(import.meta.url), {argv: process.argv.slice(2), workerData});
const holdings = () => [descriptorsOf('self').length, attachedSegmentsOf('self'), progressThreadsOf('self').length];

/** (module (memory 1) (func (export "read") (param i32) (result i32) (i32.load (local.get 0)))) */
const WASM = '0061736d0100000001060160017f017f030201000503010001070801047265616400000a0901070020002802000b';

const SCRIPTS = {
  async workers() {
    if (!isMainThread) return underTraffic().then(() => parentPort.postMessage('running'));
    const terminate = async () => {
      const worker = startWorker();
      await once(worker, 'message');
      await worker.terminate();
    };
    const wave = (count) => Promise.all(Array.from({length: count}, terminate));
    await wave(1);
    const before = holdings();
    for (let left = options.workers - 1; left > 0; left -= 3) await wave(Math.min(left, 3));
    assert.deepEqual(await settled(holdings, before), before);
  },

  async 'process.exit in a worker, and then beside one'() {
    if (!isMainThread)
      return underTraffic().then(() => (workerData ? process.exit(7) : parentPort.postMessage('running')));
    assert.deepEqual(await once(startWorker(true), 'exit'), [7]);
    await Promise.all([once(startWorker(), 'message'), underTraffic()]);
    process.exit(0);
  },

  async 'a child process inherits no descriptor or setting'() {
    delete process.env.LD_PRELOAD;
    const inherited = () => execFileSync('sh', ['-c', 'ls /proc/self/fd; env'], {encoding: 'utf8'});
    const before = inherited();
    const close = await underTraffic();
    assert.equal(inherited(), before);
    await close();
  },

  async 'WebAssembly traps throw'() {
    const close = await underTraffic();
    const {read} = (await WebAssembly.instantiate(Buffer.from(WASM, 'hex'))).instance.exports;
    assert.equal(read(0), 0);
    assert.throws(() => read(1e6), WebAssembly.RuntimeError);
    await close();
  },

  /** A buffer that went back to the pool while UCX still had it would be handed to the healthy stream, and spoil it. */
  async 'transfers are aborted, disposed of and collected beside a healthy one'() {
    const {nodes, server, read, close} = await pair();
    const expected = Buffer.from(table.getChild('id').toArray().buffer);
    let [isDone, checked] = [false, 0];
    serve('healthy', server);
    const checking = (async () => {
      for await (const packed of read('healthy', {bufferBytes: 4 * MiB})) {
        await setImmediate();
        const {buffer, byteOffset, byteLength} = packed.toArrow().getChild('id').toArray();
        const start = new Int32Array(buffer, byteOffset, 1)[0] * 4;
        assert(Buffer.from(buffer, byteOffset, byteLength).equals(expected.subarray(start, start + byteLength)));
        packed.dispose();
        checked++;
        if (isDone) break;
      }
    })();
    const other = new ExchangeServer(nodes[0]);
    const zeros = new Table({id: makeVector(new Int32Array(4 * MiB))});
    for (let round = 0; round < 30; round++) {
      const output = await serve(`${round}`, other, zeros);
      const source = read(`${round}`);
      (await source[Symbol.asyncIterator]().next()).value.dispose();
      if (round % 2) output.abort();
      else await source.close();
      globalThis.gc();
    }
    isDone = true;
    await checking;
    assert(checked > 1);
    await close();
    assert.equal(await settled(() => (globalThis.gc(), addon().poolUsage().inUse), 0), 0);
  },
};

await SCRIPTS[options.script]();
