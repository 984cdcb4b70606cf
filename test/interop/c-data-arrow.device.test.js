// Arrow C++ as the consumer of exports in device memory, and the judge of what libcudf needs of their nulls.
import {contentsOf, cuda, deviceUsage, onDevice, pinnedUsage} from '../support/helpers/device.js';
import {existsSync, readFileSync, writeFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {join} from 'node:path';
import * as arrow from 'apache-arrow';
import ava from 'ava';
import {concat, PackedTable} from 'gpu-exchange';
import {exportDeviceArray, importDeviceArray} from 'gpu-exchange/c-data';
import {collectAll} from '../../dist/internals.js';
import {newStructs, thereAndBack, wordsAt} from '../support/helpers/c-structs.js';
import {folderFor, fromRoot} from '../support/helpers/processes.js';
import {tableOf, valuesOf} from '../support/helpers/tables.js';

process.env.GPU_EXCHANGE_SLABS = 'off';

// The bundle has no room for Arrow C++.
const PEER = fromRoot('build/test/host/arrow_peer.node');
const peer = existsSync(PEER) ? createRequire(import.meta.url)(PEER) : undefined;
const test = peer ? ava.serial : ava.skip;

const CASES = JSON.parse(readFileSync(fromRoot('build/test/tables/cases.json'))).slice(0, process.env.TEST_CASES);
const stream = cuda.createStream();

/** Arrow's batch of an export of `input`, which is still on the device. */
async function importedByArrow(input) {
  const [table, structs] = [await onDevice(input), newStructs()];
  const exporting = exportDeviceArray(table, ...structs);
  table.dispose();
  await exporting;
  cuda.waitEvent(stream, wordsAt(structs[0].readBigUInt64LE(96), 1)[0]);
  return peer.importFromCuda(...structs, (address, size) => cuda.read(address, size, stream));
}

function readByArrow(t, table) {
  const path = join((t.context.folder ??= folderFor(t)), 'table.arrows');
  writeFileSync(path, table.toIPC());
  return peer.readStream(path)[0];
}

/** Returns how many nulls of the host table have values under them. The export must have none. */
async function assertExports(t, table, label) {
  const [expected, imported] = [readByArrow(t, table), await importedByArrow(table)];
  const actual = peer.toHost(imported);
  t.is(peer.difference(actual, expected), '', label);
  t.is(peer.valuesUnderNulls(actual), 0, label);

  // Our own import gets the same values too, and the very same bytes if there was nothing to mend.
  const [hidden, again] = [peer.valuesUnderNulls(expected), await thereAndBack(await onDevice(table))];
  const returned = readByArrow(t, await again.toHost());
  t.is(peer.difference(returned, expected), '', label);
  if (hidden === 0) t.deepEqual(await contentsOf(again), await contentsOf(table), label);
  again.dispose();
  [expected, imported, actual, returned].forEach(peer.drop);
  return hidden;
}

const WORDS = ['short', null, 'a word that is too long to be inline'];

test('Arrow C++ imports a view column, whose sizes it reads on the host, and can hand it back', async (t) => {
  const imported = await importedByArrow(tableOf({word: [WORDS, new arrow.Utf8View()]}));
  const structs = newStructs();
  peer.exportBatch(imported, ...structs);
  const table = await importDeviceArray(...structs);
  peer.drop(imported);
  t.deepEqual([table.memory, valuesOf(await table.toHost(), 'word')], ['device', WORDS]);
  table.dispose();
});

test("null strings and lists are exported empty, and a struct's nulls reach its fields", async (t) => {
  const {Bool, Field, Int32, List, Struct, Utf8, Utf8View} = arrow;
  const struct = (name, type) => new Struct([new Field(name, type, true)]);
  const columns = {
    text: [['a', 'hidden', 'c'], new Utf8()],
    flags: [[[true], [false, false], [true, false]], new List(new Field('item', new Bool(), true))],
    point: [[{x: 1}, {x: 2}, {x: 3}], struct('x', new Int32())],
    viewed: [['a', WORDS[2], `${WORDS[2]}, too`].map((word) => ({word})), struct('word', new Utf8View())],
    deep: [['a', 'b', 'c'].map((word) => ({inner: {word}})), struct('inner', struct('word', new Utf8()))],
  };
  for (const [name, [values, type]] of Object.entries(columns)) {
    const [data] = arrow.vectorFromArray(values, type).data;
    const withNull = data.clone(type, 0, 3, 1, {...data.buffers, [arrow.BufferType.VALIDITY]: Uint8Array.of(0b101)});
    const table = await PackedTable.from(new arrow.Table({[name]: new arrow.Vector([withNull])}));
    t.is(await assertExports(t, table, name), 1, name);
  }
});

test('random tables reach Arrow C++ from a device with nothing under their nulls, and its release frees them', async (t) => {
  let mended = 0;
  for (const {path} of CASES)
    mended += Math.sign(await assertExports(t, await concat(readFileSync(fromRoot(path))), path));
  t.true(mended > 0);
  await collectAll();
  t.deepEqual([deviceUsage().inUse, pinnedUsage().inUse], [0, 0]);
});
