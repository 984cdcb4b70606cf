// Does one of the things that deserve a warning, or that come close, and prints the warnings that it got.
import assert from 'node:assert/strict';
import {setImmediate} from 'node:timers/promises';
import * as api from 'gpu-exchange';
import {collect, numbered} from '../helpers/tables.js';
import {options} from './common.js';

const {Communicator, ExchangeClient, ExchangeServer, ExchangeSource, Group, RpcClient, RpcServer} = api;
const warnings = [];
process.on('warning', ({code, message}) => warnings.push({code, message}));

const node = await Communicator.create();
const source = {address: node.address, taskId: 'task'};
const read = (partition) => collect(new ExchangeSource(node, {...source, partition}));

async function written(rows, {retain, partitioning = api.roundRobin(2), ...serverOptions} = {}) {
  const server = new ExchangeServer(node, serverOptions);
  const output = server.createOutput({taskId: 'task', partitioning, retain});
  await output.write(numbered(rows));
  return {server, output};
}

async function ended(rows, settings) {
  const made = await written(rows, settings);
  await made.output.end();
  return made;
}

/** Calls everything that takes options, with real ones and with `extra`. */
async function everyCall(extra) {
  const {signal} = new AbortController();
  const wait = {signal, ...extra};
  const reading = {memory: 'host', bufferBytes: 2 ** 20, ...wait};
  const serving = {memoryLimit: 2 ** 20, spill: {limit: 2 ** 30, ...extra}, stallTimeout: 60_000};
  const table = numbered(4);

  await (
    await Communicator.create({port: 0, tls: {...options.tls, ...extra}, ...extra})
  ).close({timeout: 1000, ...wait});
  const server = new ExchangeServer(node, {...serving, ...extra});
  const partitioning = api.hash(['id'], 2, {seed: 1, ...extra});
  const output = server.createOutput({taskId: 'task', partitioning, retain: false, ...wait});
  await output.write(table, wait);
  await output.end(wait);
  const one = new ExchangeSource(node, {...source, partition: 0, openTimeout: 1000, ...reading});
  await one.schema(wait);
  await collect(one);
  await collect(new ExchangeClient(node, {sources: [source], partition: 1, mergeBy: ['id'], ...reading}));
  await output.delivered(wait);

  new RpcServer(
    node,
    {doGet: () => table, doPut: async (_, input) => void (await collect(input))},
    {concurrency: 1, ...extra},
  );
  const client = new RpcClient(node, node.address);
  await collect(client.doGet('', {headers: {any: 'name'}, timeout: 60_000, ...reading}));
  await client.doPut('', table, {onAck() {}, ...reading});

  const group = await Group.join({rank: 0, size: 1, joinTimeout: 1000, peerTimeout: 1000, ...serving, ...wait});
  await collect(group.sort(table, [{column: 'id', descending: true, ...extra}], {id: 'sort', ...reading}));
  await group.close();

  await collect(api.toIPCStream(table, {format: 'file', ...extra}));
  await (await api.PackedTable.from(table)).toDevice({device: 99, ...extra}).catch(() => {});
  new api.ExchangeError('', {code: 'APPLICATION', ...extra});
}

const SCENES = {
  'known options': () => everyCall({}),
  'unknown options': () => everyCall({colour: 'red'}),
  slips() {
    for (const taskId of ['a', 'b'])
      new ExchangeServer(node, {memorylimit: 1}).createOutput({taskId, partitioning: api.single(), retained: true});
  },
  'endless slips'() {
    for (let i = 0; i < 1000; i++) api.hash(['id'], 2, {[`name ${i}`]: true});
  },
  spill() {
    for (const spill of options.spills) new ExchangeServer(node, {spill});
  },

  async 'a timeout'() {
    const {server} = await ended(10);
    await read(0);
    await server.close({timeout: 0});
  },
  "the communicator's timeout": () => ended(10, {partitioning: api.arbitrary(2)}).then(() => node.close({timeout: 0})),
  'no reader': () => ended(10, {partitioning: api.broadcast(2), stallTimeout: 1}),
  'no end': () => written(10),
  'an output without an end': async () => (await written(10)).output.close(),
  async "a group's timeout"() {
    const join = (rank) => Group.join({rank, size: 2, rendezvous: options.rendezvous});
    const [early, late] = await Promise.all([0, 1].map(join));
    await early.allGather(numbered(10))[Symbol.asyncIterator]().next();
    await early.close({timeout: 0});
    await late.close();
  },
  async 'a call that is cut off'() {
    async function* doGet() {
      yield numbered(10);
      await new Promise(() => {});
    }
    const server = new RpcServer(node, {doGet});
    await new RpcClient(node, node.address).doGet('').schema();
    await server.close({timeout: 0});
  },

  async 'retained rows that were read'() {
    const {server, output} = await ended(10, {retain: true});
    await Promise.all([read(0), read(1), output.delivered()]);
    await server.close({timeout: 0});
  },
  async 'an empty partition without a reader'() {
    await ended(1, {stallTimeout: 1});
    await read(0);
  },
  async 'a write that it has made reject'() {
    const {output} = await written(10);
    const stuck = {[Symbol.asyncIterator]: () => ({next: () => new Promise(() => {})})};
    await Promise.all([assert.rejects(output.write(stuck), {code: 'ABORTED'}), output.close()]);
  },
  'an abort': async () => (await written(10)).output.abort(),
  'a release': async () => (await ended(10)).server.release('task'),
};

await SCENES[options.scene]();
await node.close();
await setImmediate();
console.log(JSON.stringify(warnings));
