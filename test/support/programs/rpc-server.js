// A service whose tickets and descriptors are JSON scripts. It takes the orders of helpers/calls.js.
import {once} from 'node:events';
import {Dictionary, Int8, makeVector, Table, tableToIPC, Utf8} from 'apache-arrow';
import {Communicator, ExchangeError, PackedTable, RpcServer} from 'gpu-exchange';
import {addon, Deferred} from '../../../dist/internals.js';
import {attachedSegmentsOf, descriptorsOf} from '../helpers/resources.js';
import {idsOnly, numbered, tableOf} from '../helpers/tables.js';
import {options, report} from './common.js';

const gpu = options.device ? await import('../helpers/device.js') : undefined;
const encode = (value) => Buffer.from(JSON.stringify(value));

/** What has happened to the calls that have an `id`, and the gates at which they wait, by name. */
const events = new Map();
const event = (name) => events.get(name) ?? events.set(name, new Deferred()).get(name);
const happened = [];
const pulled = new Map();

function note(id, what, value = true) {
  if (id === undefined) return;
  happened.push(`${id} ${what}`);
  event(`${id} ${what}`).resolve(value);
}

const THROWN = {
  typed: () => new ExchangeError('no such flight', {code: 'NO_FLIGHT', details: Uint8Array.of(0, 1, 255)}),
  plain: () => new TypeError('a bug'),
  object: () => ({inner: new Error('with a stack')}),
};

function begin(text, {signal}) {
  const script = JSON.parse(text);
  note(script.id, 'started');
  signal.addEventListener('abort', () => note(script.id, 'aborted', signal.reason.code));
  return script;
}

/** `wait` is 'gate', which ignores the signal, or 'abort'. */
async function conclude({id, wait, fail}, {signal}) {
  if (wait === 'gate') await event(`${id} gate`).promise;
  if (wait === 'abort' && !signal.aborted) await once(signal, 'abort');
  if (fail) throw THROWN[fail]();
}

/** Consecutive ids, from one buffer and one metadata array that are overwritten for each message. */
async function* counting(script, call) {
  const {id, tables = 0, bytes = 64, from} = script;
  const [ids, appMetadata] = [new Int32Array(bytes / 4), new Uint8Array(1)];
  const table = new Table({id: makeVector(ids)});
  const caller = from === 'device' && new gpu.Caller();
  try {
    for (let i = 0; i < tables; i++) {
      for (let row = 0; row < ids.length; row++) ids[row] = i * ids.length + row;
      appMetadata[0] = i;
      pulled.set(id, i + 1);
      yield {table: caller ? caller.table(table) : table, appMetadata};
      if (caller) caller.free();
    }
    await conclude(script, call);
  } finally {
    note(id, 'ended');
  }
}

const words = (...values) => tableOf({word: [values, new Dictionary(new Utf8(), new Int8())]});

const FIXTURES = {
  kinds: async () => [
    numbered(2),
    {table: numbered(0), appMetadata: Uint8Array.of(7)},
    numbered(1, 2).batches[0],
    numbered(2, 3).concat(numbered(3, 5)),
    {table: tableToIPC(numbered(1, 8).concat(numbered(1, 9))), appMetadata: new Uint8Array()},
    await PackedTable.from(numbered(4, 10)),
  ],
  dictionaries: () => [words('a', 'b', 'a'), words('c', null), words('d').concat(words('e', 'd'))],
  headers: ({headers}) => ({table: numbered(0), appMetadata: encode(headers)}),
  empty: () => new Table(numbered(1).schema),
  nothing: () => [],
  mismatch: () => [numbered(1), idsOnly(4)],
  rubbish: () => 42,
  huge() {
    const ids = new Int32Array(2 ** 29 + 16);
    ids[ids.length - 1] = 77;
    return new Table({id: makeVector(ids)});
  },
};

const ACTIONS = {
  echo: (body) => body,
  describe: (_, {headers, peer}) => encode({headers, peer}),
  text: () => 'not bytes',
  oversized: () => new Uint8Array(65 * 2 ** 20),
};

const handlers = {
  async getInfo(descriptor, call) {
    const script = begin(descriptor, call);
    await conclude(script, call);
    return {schema: words('a').schema, endpoints: [{ticket: call.headers.ticket ?? ''}], ...script.info};
  },

  doGet: (ticket, call) => FIXTURES[ticket]?.(call) ?? counting(begin(ticket, call), call),

  async doPut(descriptor, input, call) {
    const script = begin(descriptor, call);
    if (script.hold) await event(`${script.id} gate`).promise;
    const seen = {rows: [], memories: [], intact: true, headers: call.headers};
    let next = 0;
    try {
      for await (const table of input) {
        const onHost = await table.toHost();
        seen.intact &&= onHost
          .toArrow()
          .getChild('id')
          .toArray()
          .every((id) => id === next++);
        seen.rows.push(table.numRows);
        if (!seen.memories.includes(table.memory)) seen.memories.push(table.memory);
        if (table.appMetadata) await call.ack(table.appMetadata);
        note(script.id, 'received');
        if (seen.rows.length === script.take) break;
      }
    } catch (error) {
      note(script.id, 'threw', error.code);
      throw error;
    }
    await conclude(script, call);
    const fields = (await input.schema()).fields.map(({name}) => name);
    return script.silent ? undefined : encode({...seen, fields, peak: input.stats().peakBufferedBytes});
  },

  doExchange(descriptor, input, call) {
    if (FIXTURES[descriptor]) return FIXTURES[descriptor](call);
    const script = begin(descriptor, call);
    if (script.take === undefined) return input;
    return (async function* () {
      let left = script.take;
      for await (const table of input) {
        yield table;
        if (--left === 0) break;
      }
      yield* counting(script, call);
    })();
  },

  async doAction(type, body, call) {
    if (ACTIONS[type]) return ACTIONS[type](body, call);
    await conclude(begin(type, call), call);
    return body;
  },
};

const node = await Communicator.create(options.node);
let server;

const ORDERS = {
  serve({only, ...settings} = {}) {
    server = new RpcServer(node, only ? {[only]: handlers[only]} : handlers, settings);
  },
  close: (settings) => server.close(settings),
  closeNode: () => node.close(),
  await: (name) => event(name).promise,
  open: (id) => event(`${id} gate`).resolve(),
  happened: () => happened,
  pulled: (id) => pulled.get(id),
  peers: () => node.stats().peers,
  fault: () => gpu.cuda.fault(0),
  holdings() {
    globalThis.gc();
    return {
      descriptors: descriptorsOf('self').length,
      segments: attachedSegmentsOf('self'),
      pooledBytes: addon().poolUsage().inUse + (gpu ? gpu.deviceUsage().inUse + gpu.pinnedUsage().inUse : 0),
      timers: process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length,
    };
  },
  heap() {
    globalThis.gc();
    return process.memoryUsage().heapUsed;
  },
};

if (options.server !== false) ORDERS.serve(options.server);
process.on('message', async ({id, order, argument}) => process.send({id, value: await ORDERS[order](argument)}));
await report(node.address);
