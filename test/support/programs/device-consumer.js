// Reads what device-producer.js serves, in the way that `script` names.
import {countsUp, cuda, readIdsLater, SLOW} from '../helpers/device.js';
import {once} from 'node:events';
import {Communicator, ExchangeSource, PackedTable} from 'gpu-exchange';
import {until} from '../helpers/exchange.js';
import {collect, MiB, numbered} from '../helpers/tables.js';
import {describe, options, report} from './common.js';

const node = await Communicator.create(options.node);
const read = (taskId) => new ExchangeSource(node, {taskId, partition: 0, ...options.source});
const stream = process.env.CUDA_VISIBLE_DEVICES === '' ? undefined : cuda.createStream();

async function idsIn(table) {
  if (table.memory === 'host') return table.toArrow().getChild('id').toArray();
  const borrowed = table.borrow(stream);
  const ids = readIdsLater(borrowed);
  borrowed.release();
  return ids();
}

async function opened(taskId) {
  const source = read(taskId);
  await until(() => node.stats().peers[0]?.bytesReceived > 0);
  await report('open');
  return source;
}

const SCRIPTS = {
  async all() {
    const {step = 1} = options;
    const result = {rows: 0, intact: true, memories: new Set()};
    const source = await opened('task');
    if (options.pause) await once(process, 'message');
    for await (const table of source) {
      result.intact &&= countsUp(await idsIn(table), result.rows * step, step);
      result.rows += table.numRows;
      result.memories.add(table.memory);
    }
    return {...result, memories: [...result.memories], deviceBytes: node.stats().peers[0].deviceBytes};
  },

  /** With room for one table only, the second has to arrive in memory that is still in use for the first. */
  async reuse() {
    const [first] = await collect(await opened('first'));
    cuda.delay(stream, SLOW);
    const borrowed = first.borrow(stream);
    const firstIds = readIdsLater(borrowed);
    borrowed.release();
    first.dispose();
    const [second] = await collect(read('second'));
    return {intact: countsUp(firstIds()) && countsUp(await idsIn(second), MiB / 4)};
  },

  async fault() {
    const source = await opened('task');
    const loop = source[Symbol.asyncIterator]();
    await loop.next();
    cuda.fault(0);
    const reading = await collect(source).catch(describe);
    const later = await (await PackedTable.from(numbered(1))).toDevice().catch(describe);
    return {reading, later};
  },

  /** Stops this process once its credit has left, and so before it takes the body. */
  async freeze() {
    const source = await opened('task');
    const sent = () => node.stats().peers[0].bytesSent;
    const before = sent();
    await until(() => source.stats().bufferedBytes > 0 && sent() > before);
    // The progress thread takes its commands in order.
    await Communicator.hubOf(node).connect((await Communicator.create({transport: 'shm'})).address);
    process.kill(process.pid, 'SIGSTOP');
  },
};

await report(await SCRIPTS[options.script ?? 'all']().catch(describe));
await node.close();
process.disconnect();
