// Ways in which a program ends. Each must leave the process to exit unaided, with status 0.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {isMainThread, parentPort, Worker} from 'node:worker_threads';
import {broadcast, Communicator, ExchangeServer, ExchangeSource, Group, single} from 'gpu-exchange';
import {until, writeAll} from '../helpers/exchange.js';
import {descriptorsOf, threadsOf} from '../helpers/resources.js';
import {collect, idsOnly, MiB, numbered, sequence} from '../helpers/tables.js';
import {options} from './common.js';

async function pair() {
  const {transport, tls} = options;
  const nodes = [await Communicator.create({transport, tls}), await Communicator.create({transport, tls})];
  const server = new ExchangeServer(nodes[0], {memoryLimit: 16 * MiB});
  const output = server.createOutput({taskId: 'task', partitioning: single()});
  const source = new ExchangeSource(nodes[1], {address: nodes[0].address, taskId: 'task', partition: 0});
  return {nodes, server, output, source};
}

async function underTraffic() {
  const all = await pair();
  function* endless() {
    for (const table = idsOnly(MiB); ;) yield table;
  }
  all.output.write(endless()).catch(() => {});
  (async () => {
    for await (const table of all.source) table.toArrow();
  })().catch(() => {});
  await until(() => all.source.stats().tables > 3);
  return all;
}

const closeAll = ({nodes}) => Promise.all([...nodes, ...nodes].map((node) => node.close()));

const ENDINGS = {
  'closing at once, twice': async () => closeAll(await pair()),
  'closing under traffic': async () => closeAll(await underTraffic()),
  'process.exit under traffic': async () => underTraffic().then(() => process.exit(0)),
  async 'process.exit while a producer is stopped in mid-transfer'() {
    const source = new ExchangeSource(await Communicator.create({transport: options.transport}), options.source);
    await source[Symbol.asyncIterator]().next();
    process.kill(options.producer, 'SIGSTOP');
    process.exit(0);
  },
  async 'process.exit while 16 links are being made'() {
    const nodes = await Promise.all(sequence(17).map(() => Communicator.create({transport: options.transport})));
    const output = new ExchangeServer(nodes[0]).createOutput({taskId: 'task', partitioning: broadcast(16)});
    await output.write(numbered(1));
    await Promise.any(
      nodes
        .slice(1)
        .map((node, partition) =>
          new ExchangeSource(node, {address: nodes[0].address, taskId: 'task', partition}).schema(),
        ),
    );
    process.exit(0);
  },
  async 'leaving idle communicators open'() {
    const {server, output, source} = await pair();
    await Promise.all([writeAll(output, numbered(10)), collect(source)]);
    await server.close();
  },
  async 'closing a group with a shuffle that nobody reads'() {
    const group = await Group.join({memoryLimit: MiB});
    group.shuffle(idsOnly(16 * MiB), single(), {bufferBytes: MiB});
    await group.close();
  },
  async 'terminating worker threads under traffic'() {
    if (!isMainThread) return underTraffic().then(() => parentPort.postMessage('running'));
    for (let i = 0; i < 3; i++) {
      const worker = new Worker(new URL(import.meta.url), {argv: process.argv.slice(2)});
      await once(worker, 'message');
      await worker.terminate();
    }
  },
  async 'many closes under traffic, which leak no descriptor or thread'() {
    const count = () => [descriptorsOf('self').length, threadsOf('self')];
    await closeAll(await underTraffic());
    const before = count();
    for (let i = 0; i < 10; i++) await closeAll(await underTraffic());
    assert.deepEqual(count(), before);
  },
};

await ENDINGS[options.ending]();
