// PackedTable.free() ends one table at once, and touches nothing else.
import {Binary, Dictionary, Int16, Table, tableFromIPC, tableToIPC, Utf8} from 'apache-arrow';
import test from 'ava';
import {concat, PackedTable, partition, roundRobin, RpcClient, RpcServer, toIPCStream} from 'gpu-exchange';
import {addon} from '../../dist/internals.js';
import {exchangeFor, nodeFor, until, writeAll} from '../support/helpers/exchange.js';
import {groupFor} from '../support/helpers/group.js';
import {collect, idsOf, idsOnly, MiB, numbered, readIds, sequence, tableOf} from '../support/helpers/tables.js';

const inUse = () => addon().poolUsage().inUse;

test.serial('it returns the memory, empties the views, and may be repeated or follow dispose()', async (t) => {
  for (const isDisposed of [false, true]) {
    const before = inUse();
    const table = await PackedTable.from(idsOnly(MiB));
    const ids = table.toArrow().getChild('id').toArray();
    if (isDisposed) table.dispose();
    t.is(ids[5], 5);
    table.free();
    table.free();
    table.dispose();
    t.is(ids.length, 0);
    t.true(inUse() <= before);
    t.throws(() => table.toArrow(), {code: 'CLOSED'});
    t.is(table.numRows, MiB / 4);
  }
});

test.serial('the other tables of a body are untouched, and its memory returns with the last', async (t) => {
  const [group] = await groupFor(t, 1);
  const before = inUse();
  const tables = await collect(group.shuffle(idsOnly(MiB), roundRobin(64)));
  const batches = tables.map((table) => table.toArrow());
  t.is(new Set(batches.map(({data}) => data.children[0].values.buffer)).size, 64);
  for (const table of tables.slice(1)) table.free();
  t.deepEqual(
    Array.from(batches[0].getChild('id').toArray()),
    sequence(4096).map((i) => i * 64),
  );
  t.true(inUse() >= before + MiB);
  tables[0].free();
  await until(() => inUse() <= before);
});

/** Each starts to read its input at once, and resolves to the ids that it found. */
const OPERATIONS = {
  'PackedTable.from': async (_, input) => idsOf(await PackedTable.from(input)),
  concat: async (_, input) => idsOf(await concat([input])),
  partition: async (_, input) => idsOf(await partition(input, roundRobin(1))),
  async toIPCStream(_, input) {
    const bytes = Buffer.concat(await collect(toIPCStream(input)));
    return Array.from(tableFromIPC(bytes).getChild('id').toArray());
  },
  async 'a write behind another'({output, read}, input) {
    const out = output();
    const [ids] = await Promise.all([readIds(read()), out.write(numbered(0)), writeAll(out, [input])]);
    return ids;
  },
  shuffle: ({group}, input) => readIds(group.shuffle(input, roundRobin(1))),
  sort: ({group}, input) => readIds(group.sort(input, ['id'])),
  doExchange: ({client}, input) => readIds(client.doExchange('', [input])),
};

for (const [name, operation] of Object.entries(OPERATIONS)) {
  test.serial(`${name} finishes with a table, or a view of it, that is freed meanwhile`, async (t) => {
    const rows = numbered(100_000);
    const inCell = tableOf({bytes: [[tableToIPC(rows)], new Binary()]});
    for (const [contents, inputOf] of [
      [rows, (table) => table],
      [rows, (table) => table.toArrow()],
      [rows, (table) => new Table(table.toArrow())],
      [inCell, (table) => table.toArrow().getChild('bytes').get(0)],
    ]) {
      const [exchange, [group], node] = await Promise.all([exchangeFor(t), groupFor(t, 1), nodeFor(t)]);
      new RpcServer(node, {doExchange: (_, input) => input});
      const table = await PackedTable.from(contents);
      const ids = operation({...exchange, group, client: new RpcClient(node, node.address)}, inputOf(table));
      table.free();
      // The next block of this size would be the freed one.
      (await PackedTable.from(numbered(100_000, 100_000))).free();
      t.is((await ids).join(), sequence(100_000).join());
    }
  });
}

test.serial('a batch whose table was freed is refused, and never read', async (t) => {
  const words = tableOf({word: [['a', 'b'], new Dictionary(new Utf8(), new Int16())]});
  for (const rows of [numbered(1000), words]) {
    const table = await PackedTable.from(rows);
    const batch = table.toArrow();
    table.free();
    await t.throwsAsync(concat(batch), {code: 'CORRUPT_DATA'});
    await t.throwsAsync(concat(table), {code: 'CLOSED'});
  }
});

test.serial('the tables that a write pulls from a stream are freed without the garbage collector', async (t) => {
  const {output, read} = await exchangeFor(t, {transport: 'shm'});
  const before = inUse();
  const writing = [writeAll(output({taskId: 'scan'}), idsOnly(32 * MiB)), writeAll(output(), read({taskId: 'scan'}))];
  for await (const table of read()) table.free();
  await Promise.all(writing);
  t.true(inUse() < before + 8 * MiB);
});
