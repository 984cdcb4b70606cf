// Reads host tables from two peers while a device table waits for memory that is busy for good.
import {cuda} from '../helpers/device.js';
import {Communicator, ExchangeServer, ExchangeSource, single} from 'gpu-exchange';
import {hasSettled, until, writeAll} from '../helpers/exchange.js';
import {collect, idsOnly, MiB, readIds} from '../helpers/tables.js';
import {report} from './common.js';

const [node, ...peers] = await Promise.all([0, 1, 2].map(() => Communicator.create({transport: 'shm'})));

async function sourceFrom(peer, taskId, memory) {
  await writeAll(new ExchangeServer(peer).createOutput({taskId, partitioning: single()}), idsOnly(MiB));
  return new ExchangeSource(node, {address: peer.address, taskId, partition: 0, memory});
}

const [first] = await collect(await sourceFrom(peers[0], 'first', 'device'));
const stream = cuda.createStream();
const borrowed = first.borrow(stream);
cuda.waitAtGate(stream);
borrowed.release();
first.dispose();
const waiting = await sourceFrom(peers[0], 'second', 'device');
const reading = collect(waiting).then(([table]) => table.toHost());
await until(() => waiting.stats().bufferedBytes > 0);

const ids = await Promise.all(peers.map(async (peer) => readIds(await sourceFrom(peer, 'host', 'host'))));
await report({rows: ids.map(({length}) => length), isStalled: !(await hasSettled(reading))});
