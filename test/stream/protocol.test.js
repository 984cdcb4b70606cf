// The stream protocol, on a fake link.
import {setImmediate} from 'node:timers/promises';
import test from 'ava';
import fc from 'fast-check';
import {arbitrary, broadcast, ExchangeClient, ExchangeSource, hash, partition, roundRobin, single} from 'gpu-exchange';
import {FrameReader, FrameWriter} from '../../dist/internals.js';
import {hasSettled, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {dawdle, withCluster} from '../support/helpers/fake-cluster.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {collect, idsOf, idsOnly, KiB, MiB, numbered, readIds, sequence} from '../support/helpers/tables.js';

fc.configureGlobal({seed: 20_261, includeErrorInReport: true});

const scenario = fc.record({
  seed: fc.nat(),
  producers: fc.integer({min: 1, max: 3}),
  count: fc.integer({min: 1, max: 4}),
  writes: fc.array(fc.nat(120), {maxLength: 6}),
  // A limit of one byte admits one table at a time.
  memoryLimit: fc.constantFrom(1, 8 * KiB, MiB),
  bufferBytes: fc.constantFrom(1, 4 * KiB, MiB),
});

const PER_PRODUCER = 10_000;

function batchesOf(writes, producer) {
  let start = producer * PER_PRODUCER;
  return writes.map((rows) => numbered(rows, (start += rows) - rows));
}

/** Starts every producer and consumer, each after a random delay. */
function startAll({seed, count, writes, bufferBytes}, {consumer, sources, output}, partitioning, readLimit = Infinity) {
  const random = randomFrom(seed + 1);
  const outputs = [];
  const producing = sources.map(async (_, i) => {
    await dawdle(random);
    outputs[i] = output(partitioning, i);
    for (const batch of batchesOf(writes, i)) {
      await dawdle(random);
      await outputs[i].write(batch);
    }
    await outputs[i].end();
    await outputs[i].delivered();
  });
  const clients = [];
  const reading = sequence(count).map(async (p) => {
    await dawdle(random);
    const tables = [];
    for await (const table of (clients[p] = new ExchangeClient(consumer, {partition: p, sources, bufferBytes}))) {
      if (tables.push(table) >= readLimit && p === 0) break;
      await dawdle(random);
    }
    return idsOf(tables);
  });
  return {outputs, clients, producing, reading, random};
}

const fromProducer = (ids, i) => ids.filter((id) => Math.floor(id / PER_PRODUCER) === i);

async function expectedIds({writes}, producer, partitioning, p) {
  const rows = writes.reduce((total, count) => total + count, 0);
  return idsOf((await partition(numbered(rows, producer * PER_PRODUCER), partitioning))[p]);
}

test.serial('every row arrives once and in order, under any delays and the smallest budgets', async (t) => {
  const kinds = fc.constantFrom((count) => hash(['id'], count), roundRobin, broadcast);
  const property = fc.asyncProperty(scenario, kinds, (plan, kind) =>
    withCluster(plan, async (cluster) => {
      const partitioning = kind(plan.count);
      const {outputs, clients, producing, reading} = startAll(plan, cluster, partitioning);
      const [results] = await Promise.all([Promise.all(reading), ...producing]);
      for (const [p, ids] of results.entries()) {
        for (const i of outputs.keys()) t.deepEqual(fromProducer(ids, i), await expectedIds(plan, i, partitioning, p));
      }
      await until(() => [...outputs, ...clients].every((side) => side.stats().bufferedBytes === 0));
    }),
  );
  await fc.assert(property, {numRuns: 1000});
});

test.serial('arbitrary gives every row to exactly one reader', async (t) => {
  const property = fc.asyncProperty(scenario, (plan) =>
    withCluster(plan, async (cluster) => {
      const {producing, reading} = startAll(plan, cluster, arbitrary(plan.count));
      const [results] = await Promise.all([Promise.all(reading), ...producing]);
      const all = results.flat().sort((a, b) => a - b);
      for (const i of producing.keys()) t.deepEqual(fromProducer(all, i), await expectedIds(plan, i, single(), 0));
    }),
  );
  await fc.assert(property, {numRuns: 200});
});

test.serial(
  'a cut, an abort or a reader that leaves, at any moment, ends in all the rows or a typed error',
  async (t) => {
    const mishaps = fc.constantFrom('cut', 'abort', 'leave');
    const seen = new Set();
    const property = fc.asyncProperty(scenario, mishaps, fc.nat(60), (plan, mishap, turns) =>
      withCluster(plan, async (cluster) => {
        const partitioning = roundRobin(plan.count);
        const {outputs, clients, producing, reading} = startAll(
          plan,
          cluster,
          partitioning,
          mishap === 'leave' ? turns % 4 : Infinity,
        );
        const settled = Promise.all([Promise.allSettled(reading), Promise.allSettled(producing)]);
        // A link that is cut before it is used would simply be dialled again.
        await until(() => outputs[0] && clients.filter(Boolean).length === plan.count);
        for (let turn = 0; turn <= turns; turn++) await setImmediate();
        if (mishap === 'abort') outputs[0].abort('on purpose');
        if (mishap === 'cut') {
          cluster.cuts[0]();
          // Its readers may never have been heard of.
          void cluster.servers[0].close({timeout: 0});
        }

        const [reads, writes] = await settled;
        const codes = {cut: ['PEER_LOST', 'ABORTED'], abort: ['ABORTED'], leave: []}[mishap];
        for (const {reason} of [...reads, ...writes].filter(({status}) => status === 'rejected')) {
          t.true(codes.includes(reason.code), reason.stack);
          seen.add(reason.code);
        }
        for (const [p, {value}] of reads.entries()) {
          if (!value || (mishap === 'leave' && p === 0)) continue;
          for (const i of outputs.keys())
            t.deepEqual(fromProducer(value, i), await expectedIds(plan, i, partitioning, p));
        }
        await until(() => [...outputs, ...clients].every((side) => side.stats().bufferedBytes === 0));
      }),
    );
    await fc.assert(property, {numRuns: 600});
    t.deepEqual([...seen].sort(), ['ABORTED', 'PEER_LOST']);
  },
);

/** Sizes on both sides of the gathering threshold, which make one table each. */
const MIXED = [600, 1400, 700, 1024, 520].map((size, i) => idsOnly(size * KiB, i * MiB));
/** A budget under which no two of them share a table. */
const SPLITTING = {memoryLimit: 32 * MiB};
const MIXED_IDS = MIXED.flatMap((table) => Array.from(table.getChild('id').toArray()));
const same = (a, b) => a.length === b.length && a.every((value, i) => value === b[i]);

test.serial('bodies of mixed sizes that complete backwards meet their own headers', (t) =>
  withCluster(SPLITTING, async ({network, output, read}) => {
    let next = MIXED.length - 1;
    network.hold = ({kind, seq}) => kind === 'body' && seq < next;
    await writeAll(output(), MIXED);
    const ids = readIds(read());
    await until(() => network.events.some(({seq}) => seq === next - 1));
    for (; next > 0; next--) await until(() => !network.events.some(({seq}) => seq === next));
    t.true(same(await ids, MIXED_IDS));
  }),
);

test.serial('the end does not overtake the last body', (t) =>
  withCluster(SPLITTING, async ({network, output, read}) => {
    network.hold = ({kind, seq}) => kind === 'body' && seq === MIXED.length - 1;
    await writeAll(output(), MIXED);
    const source = read();
    const ids = readIds(source);
    await until(() => network.events.length === 1 && source.stats().tables === MIXED.length - 1);
    t.false(await hasSettled(ids));
    network.hold = () => false;
    t.true(same(await ids, MIXED_IDS));
  }),
);

/** Has `edit` rewrite the messages that are sent, before the link's own numbering. */
function editMessages(t, edit) {
  const {write} = FrameWriter.prototype;
  FrameWriter.prototype.write = function (fields, payload) {
    for (const [newFields, newPayload] of edit(fields, payload) ?? [[fields, payload]])
      write.call(this, newFields, newPayload);
  };
  t.teardown(() => (FrameWriter.prototype.write = write));
}

const isOffer = (fields, seq) => fields.type === 'offer' && fields.seq === seq;
const isBody = (fields, seq) => fields.type === 'body' && fields.seq === seq;
/** The header of a table of idsOnly() in partition 0, as docs/wire-format.md has it, with 2 ** 28 rows. */
const HUGE_HEADER = Buffer.of(0, 1, 0x80, 0x80, 0x80, 0x80, 1, 0);

for (const [name, edit, message] of [
  ['an offer in the middle is dropped', (fields) => (isOffer(fields, 2) ? [] : undefined), /body 3 came where body 2/],
  ['a body in the middle is dropped', (fields) => (isBody(fields, 2) ? [] : undefined), /body 3 came where body 2/],
  [
    'the last body is dropped',
    (fields) => (isBody(fields, 4) ? [] : undefined),
    /rows were lost on the way: .* in 5 tables/,
  ],
  [
    'an offer is repeated',
    (fields, payload) => (isOffer(fields, 1) ? Array(2).fill([fields, payload]) : undefined),
    /body 1 came where body 2/,
  ],
  [
    'a header points outside its body',
    (fields) => (isBody(fields, 0) ? [[fields, HUGE_HEADER]] : undefined),
    /lies outside its body/,
  ],
  [
    'a header is cut short',
    (fields, payload) => (isBody(fields, 0) ? [[fields, payload.subarray(0, -1)]] : undefined),
    /header is damaged/,
  ],
  [
    'a body has other rows than its message says',
    (fields, payload) => (isBody(fields, 0) ? [[{...fields, rows: 7}, payload]] : undefined),
    /a body has 153600 rows in 1 tables, not 7 in 1|rows were lost/,
  ],
  [
    'a size is negative',
    (fields, payload) => (isOffer(fields, 0) ? [[{...fields, bytes: -1}, payload]] : undefined),
    /no valid bytes/,
  ],
  [
    'the schema is garbage',
    (fields) => (fields.type === 'schema' ? [[fields, Buffer.alloc(64, 0x7f)]] : undefined),
    /Arrow IPC data/,
  ],
]) {
  test.serial(`both sides fail when ${name}`, (t) =>
    withCluster(SPLITTING, async ({output, read}) => {
      editMessages(t, edit);
      const out = output();
      await writeAll(out, MIXED);
      await t.throwsAsync(collect(read()), {code: 'CORRUPT_DATA', message});
      await t.throwsAsync(out.delivered(), {code: 'CORRUPT_DATA'});
    }),
  );
}

test.serial('a frame that is lost fails the link, and is not waited for for ever', (t) =>
  withCluster({...SPLITTING, peerTimeout: 50}, async ({network, nodes, output, read}) => {
    let frames = 0;
    network.tamper = (frame, from) => (from === nodes[0] && frames++ === 1 ? [] : [frame]);
    const source = read();
    const out = output();
    await until(() => frames === 1);
    await writeAll(out, MIXED);
    await t.throwsAsync(collect(source), {code: 'PEER_LOST', message: /control message was lost/});
  }),
);

test.serial("an earlier attempt's messages, sent again, add no rows to a later one", (t) =>
  withCluster(SPLITTING, async ({servers, read}) => {
    const earlier = [];
    let isRetry = false;
    editMessages(t, (fields, payload) => {
      if (!['offer', 'body', 'end'].includes(fields.type)) return undefined;
      if (!isRetry) return void earlier.push([fields, payload]);
      return [...earlier, [fields, payload]];
    });
    await writeAll(servers[0].createOutput({taskId: 'task', partitioning: single(), retain: true}), MIXED);
    t.true(same(await readIds(read()), MIXED_IDS));
    t.is(earlier.length, 2 * MIXED.length + 1);
    isRetry = true;
    t.true(same(await readIds(read()), MIXED_IDS));
  }),
);

test.serial('frames that are delivered twice repeat no rows', (t) =>
  withCluster(SPLITTING, async ({network, output, read}) => {
    network.tamper = (frame) => [frame, frame];
    await writeAll(output(), MIXED);
    t.true(same(await readIds(read()), MIXED_IDS));
  }),
);

test.serial('messages of any size survive being cut into frames and shuffled', async (t) => {
  const property = fc.asyncProperty(fc.array(fc.nat(40_000), {maxLength: 8}), fc.nat(), async (sizes, seed) => {
    const [frames, received, random] = [[], [], randomFrom(seed)];
    const writer = new FrameWriter((frame) => frames.splice(Math.floor(random() * (frames.length + 1)), 0, frame));
    const payloads = sizes.map((size, i) => Buffer.alloc(size, `payload ${i}`));
    for (const payload of payloads) {
      writer.write({type: 'é'}, payload);
      await dawdle(random);
    }
    await setImmediate();
    const reader = new FrameReader(({type, payload}) => received.push(type === 'é' && payload));
    for (const frame of frames) reader.push(frame);
    t.true(received.length === payloads.length && payloads.every((payload, i) => payload.equals(received[i])));
  });
  await fc.assert(property);
});

test.serial('spilled bodies that never reach one peer do not keep another from its own', (t) =>
  withCluster({memoryLimit: 1}, async ({network, nodes, sources, output, read}) => {
    await writeAll(output(roundRobin(2)), numbered(40));
    network.hold = ({kind}) => kind === 'body';
    read({partition: 0});
    await until(() => network.events.some(({kind}) => kind === 'body'));
    const stuck = new Set(network.events.filter(({kind}) => kind === 'body'));
    network.hold = (event) => stuck.has(event);
    const other = await nodeFor(t);
    network.link(other, nodes[0]);
    t.deepEqual(
      await readIds(new ExchangeSource(other, {...sources[0], partition: 1})),
      sequence(20).map((i) => 2 * i + 1),
    );
  }),
);
