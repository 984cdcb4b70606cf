// What each verb does, against a service in another process, on every kind of link.
import {once} from 'node:events';
import {PassThrough} from 'node:stream';
import {makeVector, Table} from 'apache-arrow';
import test from 'ava';
import {Communicator, concat, ExchangeError, PackedTable, RpcClient, RpcServer} from 'gpu-exchange';
import {addon, AS_SLICE, encodeSchema, Shape} from '../../dist/internals.js';
import {
  clientOf,
  counted,
  decode,
  NO_BYTES,
  readHeldBack,
  script,
  startService,
  untilError,
} from '../support/helpers/calls.js';
import {hasSettled, nodeFor, reasonOf, until} from '../support/helpers/exchange.js';
import {collect, idsOf, idsOnly, KiB, MiB, numbered, readIds, sequence, valuesOf} from '../support/helpers/tables.js';

const KINDS = ['shm', 'tcp', 'tls'];
const services = {};

test.before(() => Promise.all(KINDS.map(async (kind) => (services[kind] = await startService({kind})))));
test.after.always(() => Promise.all(Object.values(services).map((service) => service.kill())));

function onLinks(kinds, title, body) {
  for (const kind of kinds) test.serial(`${title} (${kind})`, async (t) => body(t, await clientOf(t, services[kind])));
}
const onEveryLink = (title, body) => onLinks(KINDS, title, body);
const onOneLink = (title, body) => onLinks(['shm'], title, body);

const TYPED = {code: 'NO_FLIGHT', message: 'no such flight', details: Uint8Array.of(0, 1, 255), remote: true};
const namesOf = (schema) => schema.fields.map(({name}) => name);

onEveryLink('doAction carries bytes, headers and the peer', async (t, {client, node, service}) => {
  for (const length of [0, 3, 100 * KiB]) {
    const body = Uint8Array.from(sequence(length));
    t.deepEqual(await client.doAction('echo', body), body);
  }
  const headers = JSON.parse('{"Trace-Id": "ü\\n1", "__proto__": "x", "": ""}');
  t.deepEqual(decode(await client.doAction('describe', NO_BYTES, {headers})), {headers, peer: node.address});
  t.like(node.stats().peers, [{address: service.address, transport: service.kind}]);
});

onEveryLink('getInfo carries a schema, endpoints and rows', async (t, {client}) => {
  const info = {endpoints: [{ticket: 'a', address: 'ucx://127.0.0.1:1'}, {ticket: ''}], rows: 0};
  const {schema, ...rest} = await client.getInfo(script({info}));
  t.is(String(schema.fields[0]), 'word: Dictionary<Int8, Utf8>');
  t.deepEqual(rest, info);
  const bare = await client.getInfo('{}', {headers: {ticket: 'mine'}});
  t.deepEqual([bare.endpoints, 'rows' in bare], [[{ticket: 'mine'}], false]);
});

onEveryLink('each item of any kind is one message, with its own appMetadata', async (t, {client}) => {
  const stream = client.doGet('kinds');
  const tables = await collect(stream);
  t.deepEqual(idsOf(tables), sequence(14));
  t.deepEqual(
    tables.map(({numRows, appMetadata, partition}) => [numRows, appMetadata, partition]),
    [[2], [0, Uint8Array.of(7)], [1], [5], [2, NO_BYTES], [4]].map(([rows, metadata]) => [rows, metadata, undefined]),
  );
  t.like(stream.stats(), {rows: 14, tables: 6, bufferedBytes: 0});
  t.deepEqual((await tables[1].toHost()).appMetadata, Uint8Array.of(7));
  t.is((await concat(tables[1])).appMetadata, undefined);
});

onEveryLink('a handler may overwrite an item once the next is pulled', async (t, {client}) => {
  for (const [tables, bytes] of [
    [200, 64],
    [6, 2 * MiB],
  ]) {
    const received = await collect(client.doGet(script({tables, bytes})));
    t.deepEqual(
      received.map(({appMetadata}) => appMetadata[0]),
      sequence(tables),
    );
    const ids = (await concat(received)).toArrow().getChild('id').toArray();
    t.true(ids.length === (tables * bytes) / 4 && ids.every((id, row) => id === row));
  }
});

onEveryLink('dictionaries change from message to message', async (t, {client}) => {
  const tables = await collect(client.doGet('dictionaries'));
  t.deepEqual(
    tables.map((table) => valuesOf(table, 'word')),
    [
      ['a', 'b', 'a'],
      ['c', null],
      ['d', 'e', 'd'],
    ],
  );
});

onEveryLink('an empty result still has its schema', async (t, {client}) => {
  const empty = client.doGet('empty');
  t.deepEqual(namesOf(await empty.schema()), ['id', 'name']);
  t.like(await collect(empty), {length: 1, 0: {numRows: 0}});

  // A stream that has been read to its end has no message left, but knows its schema.
  const echoed = client.doExchange('{}', empty);
  t.deepEqual([await collect(echoed), namesOf(await echoed.schema())], [[], ['id', 'name']]);
  t.like(decode(await client.doPut('{}', empty)), {rows: {length: 0}, fields: ['id', 'name']});

  const nothing = client.doGet('nothing');
  t.deepEqual([await collect(nothing), namesOf(await nothing.schema())], [[], []]);
});

onEveryLink('doPut is acknowledged while it runs, and its items may be reused', async (t, {client}) => {
  const [ids, appMetadata, acks] = [new Int32Array(64 * KiB), new Uint8Array(2), []];
  async function* input() {
    for (let i = 0; i < 20; i++) {
      ids.forEach((_, row) => (ids[row] = i * ids.length + row));
      yield {table: new Table({id: makeVector(ids)}), appMetadata: appMetadata.fill(i)};
      if (i === 10) await until(() => acks.length === 11);
    }
  }
  const result = await client.doPut('{}', input(), {headers: {a: 'b'}, onAck: (metadata) => acks.push(metadata)});
  t.like(decode(result), {rows: Array(20).fill(ids.length), intact: true, headers: {a: 'b'}});
  t.deepEqual(
    acks,
    sequence(20).map((i) => Uint8Array.of(i, i)),
  );
  t.deepEqual(await client.doPut(script({silent: true}), {table: numbered(1), appMetadata}), NO_BYTES);
});

onEveryLink('doExchange answers each message before the next is sent', async (t, {client}) => {
  const input = new PassThrough({objectMode: true});
  const answers = client.doExchange('{}', input)[Symbol.asyncIterator]();
  for (const rows of [3, 0, 50_000, 1]) {
    input.write({table: numbered(rows), appMetadata: Uint8Array.of(rows)});
    const {value} = await answers.next();
    t.deepEqual([idsOf(value), value.appMetadata], [sequence(rows), Uint8Array.of(rows)]);
  }
  input.end();
  t.true((await answers.next()).done);
});

onEveryLink('a handler that leaves its input ends the iterator, and still answers', async (t, {client}) => {
  const [put, exchanged] = [counted(Infinity, MiB), counted(Infinity, 64)];
  t.like(decode(await client.doPut(script({take: 2}), put)), {rows: {length: 2}, intact: true});
  t.is((await collect(client.doExchange(script({take: 3, tables: 100}), exchanged))).length, 103);
  await Promise.all([put.ended, exchanged.ended]);
});

onEveryLink("a handler's ExchangeError arrives whole, after the tables before it", async (t, {client, service}) => {
  const failing = script({fail: 'typed'});
  const calls = [
    client.getInfo(failing),
    client.doAction(failing, NO_BYTES),
    client.doPut(failing, numbered(1)),
    client.doGet(failing).schema(),
  ];
  for (const error of await Promise.all(calls.map(reasonOf))) {
    t.true(error instanceof ExchangeError);
    t.like(error, {...TYPED, peer: service.address});
  }
  const got = await untilError(client.doGet(script({tables: 5, bytes: MiB, fail: 'typed'}), {bufferBytes: 1}));
  t.like(got, {tables: {length: 5}, error: TYPED});
  const exchanged = await untilError(client.doExchange(script({take: 2, fail: 'typed'}), counted(Infinity, 64)));
  t.like(exchanged, {tables: {length: 2}, error: TYPED});
});

onOneLink('anything else arrives as APPLICATION, without its stack', async (t, {client}) => {
  for (const [fail, message] of [
    ['plain', 'a bug'],
    ['object', 'the handler threw something that is not an Error'],
  ]) {
    const error = await reasonOf(client.doAction(script({fail}), NO_BYTES));
    t.like(error, {code: 'APPLICATION', message, remote: true, cause: undefined, details: undefined});
    t.notRegex(error.stack, /rpc-server\.js/);
  }
});

onOneLink("a handler's bad answer fails that call alone, and says why", async (t, {client}) => {
  const refused = (call, code, message) => t.throwsAsync(call, {code, message});
  await refused(client.doAction('text', NO_BYTES), 'INVALID_ARGUMENT', /result of doAction to be a Uint8Array/);
  await refused(client.doAction('oversized', NO_BYTES), 'LIMIT_EXCEEDED', /64 MiB/);
  await refused(client.getInfo(script({info: {rows: -1}})), 'INVALID_ARGUMENT', /rows/);
  await refused(client.getInfo(script({info: {endpoints: [{}]}})), 'INVALID_ARGUMENT', /ticket/);
  await refused(collect(client.doGet('rubbish')), 'INVALID_ARGUMENT', /the messages/);
  t.like(await untilError(client.doGet('mismatch')), {tables: {length: 1}, error: {code: 'SCHEMA_MISMATCH'}});
});

onEveryLink('a client that leaves or aborts fires the signal and ends the iterator', async (t, {client, service}) => {
  const reason = Symbol('mine');
  const exits = {
    break: (_, loop) => loop.return(),
    close: (stream) => stream.close(),
    async abort(_, loop, controller) {
      controller.abort(reason);
      t.is(await reasonOf(loop.next()), reason);
    },
  };
  for (const [id, leave] of Object.entries(exits)) {
    const controller = new AbortController();
    const stream = client.doGet(script({id, tables: 1e9, bytes: MiB}), {signal: controller.signal});
    const loop = stream[Symbol.asyncIterator]();
    await loop.next();
    await leave(stream, loop, controller);
    t.is(await service.ask('await', `${id} aborted`), 'ABORTED');
    t.true(await service.ask('await', `${id} ended`));
  }
  await readIds(client.doGet(script({id: 'whole', tables: 1})));
  await client.doAction('echo', NO_BYTES);
  t.false((await service.ask('happened')).includes('whole aborted'));
});

onEveryLink('a timeout fails any call, and its handler hears of it', async (t, {client, service}) => {
  await client.doAction('echo', NO_BYTES);
  const options = {timeout: 200};
  const stuck = {[Symbol.asyncIterator]: () => ({next: () => new Promise(() => {})})};
  const calls = {
    getInfo: (name) => client.getInfo(name, options),
    doAction: (name) => client.doAction(name, NO_BYTES, options),
    doGet: (name) => collect(client.doGet(name, options)),
    doPut: (name) => client.doPut(name, stuck, options),
    doExchange: (name) => collect(client.doExchange(name, stuck, options)),
  };
  await Promise.all(
    Object.entries(calls).map(async ([id, call]) => {
      const error = await reasonOf(call(script({id, tables: 1, wait: 'abort'})));
      t.like(error, {code: 'TIMED_OUT', remote: false, peer: service.address});
      t.is(await service.ask('await', `${id} aborted`), 'TIMED_OUT');
    }),
  );
});

onOneLink('an answer that comes after its deadline is dropped', async (t, {client, service}) => {
  await client.doAction('echo', NO_BYTES);
  const late = client.doAction(script({id: 'late', wait: 'gate'}), Uint8Array.of(1), {timeout: 20});
  await t.throwsAsync(late, {code: 'TIMED_OUT'});
  await service.ask('open', 'late');
  t.deepEqual(await client.doAction('echo', Uint8Array.of(2)), Uint8Array.of(2));

  // Also when the event loop is too busy to run the timer on time.
  const unseen = client.doAction('echo', NO_BYTES, {timeout: 50});
  await Promise.resolve();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
  await t.throwsAsync(unseen, {code: 'TIMED_OUT'});
});

onEveryLink('an input that throws fails the call, and never looks finished', async (t, {client, service}) => {
  const mine = new RangeError('the scan failed');
  async function* input() {
    yield numbered(2);
    await service.ask('await', 'broken received');
    throw mine;
  }
  t.is(await reasonOf(client.doPut(script({id: 'broken'}), input())), mine);
  t.is(await service.ask('await', 'broken threw'), 'ABORTED');
  t.is(await reasonOf(collect(client.doExchange('{}', input()))), mine);
  for (const onAck of [
    () => Promise.reject(mine),
    () => {
      throw mine;
    },
  ]) {
    const call = client.doPut(script({wait: 'abort'}), {table: numbered(1), appMetadata: NO_BYTES}, {onAck});
    t.is(await reasonOf(call), mine);
  }
});

onEveryLink('thousands of calls share a link, and slow ones delay no other', async (t, {client, node, service}) => {
  const slow = client.doAction(script({id: 'slow', wait: 'gate'}), Uint8Array.of(9));
  const unread = client.doGet(script({tables: 1e9, bytes: MiB}), {bufferBytes: MiB});
  const answers = await Promise.all(
    sequence(3000).map(async (i) =>
      i % 10
        ? decode(await client.doAction('echo', Buffer.from(`${i}`)))
        : (await readIds(client.doExchange('{}', idsOnly(4, i))))[0],
    ),
  );
  t.deepEqual(answers, sequence(3000));
  t.false(await hasSettled(slow));
  await Promise.all([service.ask('open', 'slow'), unread.close()]);
  t.deepEqual(await slow, Uint8Array.of(9));
  t.is(node.stats().peers.length, 1);
});

onEveryLink('a slow reader holds back the handler', async (t, {client, service}) => {
  const stream = client.doGet(script({id: 'held', tables: 40, bytes: MiB}), {bufferBytes: 4 * MiB});
  // Three fit the reader's budget with their headers, and eight the writer's window.
  t.is(await readHeldBack(t, service, stream, 11), 40);
  t.true(stream.stats().peakBufferedBytes <= 4 * MiB);
});

onOneLink('a slow reader of doExchange holds back its own input', async (t, {client}) => {
  const input = counted(200, MiB);
  const stream = client.doExchange('{}', input, {bufferBytes: 4 * MiB});
  // Our budget, the handler's window and budget, and our window.
  const inTransit = 3 + 8 + 63 + 8;
  await until(() => input.pulled >= inTransit);
  let taken = 0;
  for await (const table of stream) {
    table.dispose();
    t.true(input.pulled <= ++taken + inTransit);
  }
  t.is(taken, 200);
});

onOneLink('headers reach the handlers that answer with tables', async (t, {client}) => {
  const headers = {Trace: 'é'};
  for (const stream of [client.doGet('headers', {headers}), client.doExchange('headers', [], {headers})]) {
    t.deepEqual(decode((await collect(stream))[0].appMetadata), headers);
  }
});

onLinks(['shm', 'tls'], 'a slow handler holds back the client', async (t, {client, service}) => {
  const input = counted(90, MiB);
  const putting = client.doPut(script({id: 'full', hold: true}), input);
  await until(() => input.pulled >= 63 + 8);
  for (let i = 0; i < 20; i++) await client.doAction('echo', NO_BYTES);
  t.is(input.pulled, 63 + 8);
  await service.ask('open', 'full');
  const {rows, intact, peak} = decode(await putting);
  t.deepEqual([rows.length, intact, peak <= 64 * MiB], [90, true, true]);
});

onOneLink('a PackedTable is sent without a copy, unless views of it exist', async (t, {client}) => {
  // It fills the handler's budget, so that the table behind it stays with the client.
  const filler = await PackedTable.from(idsOnly(64 * MiB));
  t.teardown(() => filler.dispose());
  for (const isLent of [false, true]) {
    const table = await PackedTable.from(idsOnly(64));
    if (isLent) table.toArrow();
    const controller = new AbortController();
    function* input() {
      yield* [filler, table];
      controller.abort({isShared: addon().isShared(table[AS_SLICE]().packed.block.id)});
    }
    const reason = await reasonOf(client.doPut(script({hold: true}), input(), {signal: controller.signal}));
    t.deepEqual(reason, {isShared: !isLent});
  }
});

onOneLink('a table above 2 GiB is one message', async (t, {client}) => {
  const [table, ...more] = await collect(client.doGet('huge'));
  t.true(table.byteLength > 2 ** 31 && more.length === 0);
  t.is(
    table
      .toArrow()
      .getChild('id')
      .get(2 ** 29 + 15),
    77,
  );
  table.dispose();
});

onOneLink('bad arguments and oversized requests get typed errors', async (t, {client, node}) => {
  const bad = (message) => ({code: 'INVALID_ARGUMENT', message});
  t.throws(() => new RpcClient({}, 'ucx://127.0.0.1:1'), bad(/Communicator/));
  t.throws(() => new RpcClient(node, 'nowhere'), bad(/address/));
  t.throws(() => new RpcServer(node), bad(/handlers/));
  t.throws(() => new RpcServer(node, {doGet: 1}), bad(/doGet/));
  t.throws(() => new RpcServer(node, {}, {concurrency: 0}), bad(/concurrency/));
  t.throws(() => new RpcServer(node, {}, {queueLimit: -1}), bad(/queueLimit/));
  t.throws(() => client.doGet(1), bad(/ticket/));
  t.throws(() => client.doGet('', {bufferBytes: 0}), bad(/bufferBytes/));
  t.throws(() => client.doGet('', {memory: 'device'}), {code: 'NO_DEVICE'});
  t.throws(() => client.doExchange('', 'rows'), bad(/the messages/));
  await t.throwsAsync(client.getInfo('', null), bad(/options/));
  await t.throwsAsync(client.getInfo('', {timeout: NaN}), bad(/timeout/));
  await t.throwsAsync(client.getInfo('', {signal: {}}), bad(/signal/));
  await t.throwsAsync(client.getInfo('', {headers: {a: 1}}), bad(/header "a"/));
  await t.throwsAsync(client.getInfo('', {headers: new Map()}), bad(/headers/));
  await t.throwsAsync(client.doAction('echo', 'text'), bad(/body/));
  await t.throwsAsync(client.doPut('{}', [], {onAck: 1}), bad(/onAck/));
  await t.throwsAsync(client.doPut('{}', [{}]), bad(/each message/));
  await t.throwsAsync(client.doPut('{}', {table: numbered(1), appMetadata: 'text'}), bad(/appMetadata/));
  t.is(await reasonOf(client.doPut('{}', [], {signal: AbortSignal.abort('early')})), 'early');
  t.is(await reasonOf(collect(client.doGet('kinds', {signal: AbortSignal.abort('early')}))), 'early');

  const tooLarge = {code: 'LIMIT_EXCEEDED'};
  await t.throwsAsync(client.doAction('echo', new Uint8Array(64 * MiB)), tooLarge);
  await t.throwsAsync(client.doPut('{}', {table: numbered(1), appMetadata: new Uint8Array(4 * MiB + 1)}), tooLarge);
  const [echoed] = await collect(client.doExchange('{}', {table: numbered(1), appMetadata: new Uint8Array(4 * MiB)}));
  t.is(echoed.appMetadata.length, 4 * MiB);
});

test.serial('a communicator calls itself, and handlers may be methods', async (t) => {
  const node = await nodeFor(t);
  class Store {
    #tables;
    async doPut(_, input, {ack}) {
      this.#tables = await collect(input);
      this.ack = ack;
    }
    doGet() {
      return this.#tables;
    }
  }
  const store = new Store();
  const server = new RpcServer(node, store);
  t.throws(() => new RpcServer(node, {}), {code: 'ALREADY_EXISTS'});
  const client = new RpcClient(node, node.address);
  await client.doPut('', [numbered(2), numbered(3, 2)]);
  await t.throwsAsync(store.ack(NO_BYTES), {code: 'CLOSED'});
  t.deepEqual(await Promise.all([readIds(client.doGet('')), readIds(client.doGet(''))]), [sequence(5), sequence(5)]);
  await server[Symbol.asyncDispose]();
});

test.serial('the requests that wait are bounded in bytes', async (t) => {
  const node = await nodeFor(t);
  new RpcServer(node, {doAction: (_, __, {signal}) => once(signal, 'abort').then(() => NO_BYTES)}, {concurrency: 1});
  const [client, body] = [new RpcClient(node, node.address), new Uint8Array(52 * MiB)];
  for (const bytes of [NO_BYTES, body, body, body, body]) client.doAction('', bytes).catch(() => {});
  await t.throwsAsync(client.doAction('', body), {code: 'LIMIT_EXCEEDED', message: /4 queued.*256 MiB/});
});

onOneLink('a call that breaks the protocol is closed, and the link serves on', async (t, {client, node, service}) => {
  const link = await Communicator.hubOf(node).connect(service.address);
  const schema = encodeSchema(Shape.of(idsOnly(4).schema));
  const offer = {type: 'offer', seq: 0, bytes: 64, tables: 1};
  const body = {type: 'body', seq: 0, tables: 1, rows: 1};
  const inline = [{...body, inline: 200 * KiB}, new Uint8Array(200 * KiB + 4)];
  const upload = [[{type: 'accept', partitioning: ''}], [{type: 'schema'}, schema]];
  const cases = [
    [{verb: 'constructor'}, [], /there is no call "constructor"/],
    [{verb: 'doGet', headers: ['alone']}, [], /a header has no value/],
    [{verb: 'doAction'}, [[{type: 'credit', seq: 0}]], /unexpected credit/],
    [{verb: 'doGet'}, [[{type: 'credit', seq: 0}]], /credit came for body 0/],
    [{verb: 'doPut'}, [...upload, [{...offer, metadataBytes: 5 * MiB}]], /appMetadata is too large/],
    [{verb: 'doPut'}, [...upload, [{...offer, bytes: 2 ** 32 + 1}]], /too large to receive/],
    [{verb: 'doPut'}, [...upload, [{...offer, tables: 10_000}]], /cannot have 10000 tables/],
    [{verb: 'doPut'}, [...upload, [{...body, metadataSizes: [200]}, new Uint8Array(128)]], /do not match/],
    [{verb: 'doPut'}, [...upload, [{...body, partition: -1}, new Uint8Array(4)]], /no valid partition/],
    [{verb: 'doPut'}, [...upload, [body, new Uint8Array(4)]], /without credit/],
    [{verb: 'doPut'}, [...upload, inline], /without credit/],
    [{verb: 'doPut'}, [...upload, [offer], [{...body, tables: 2}, new Uint8Array(4)]], /does not match its offer/],
    [{verb: 'doPut'}, [...upload, [{type: 'end', tables: 1, rows: 1}]], /rows were lost/],
  ];
  for (const [request, messages, expected] of cases) {
    const stream = link.open('calls', {name: script({wait: 'abort'}), ...request});
    for (const message of messages) stream.send(...message);
    const error = await new Promise((closed) => stream.listen({message() {}, closed}));
    t.regex(error.message, expected);
  }
  t.deepEqual(await client.doAction('echo', NO_BYTES), NO_BYTES);
});
