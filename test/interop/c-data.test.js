// The C Device interface on the CPU, with Arrow C++ on the other side.
import {readFileSync, writeFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {join} from 'node:path';
import * as arrow from 'apache-arrow';
import test from 'ava';
import {concat} from 'gpu-exchange';
import {DEVICE_ARRAY_BYTES, exportDeviceArray, importDeviceArray, SCHEMA_BYTES} from 'gpu-exchange/c-data';
import {addon, collectAll} from '../../dist/internals.js';
import {execute, folderFor, fromRoot} from '../support/helpers/processes.js';
import {numbered} from '../support/helpers/tables.js';

const peer = createRequire(import.meta.url)(fromRoot('build/test/host/arrow_peer.node'));
const CASES = JSON.parse(readFileSync(fromRoot('build/test/tables/cases.json')));

const newStructs = () => [DEVICE_ARRAY_BYTES, SCHEMA_BYTES].map((size) => new Uint8Array(size).fill(0xee));

/** Through IPC, so that an import's mistake cannot be undone by the same one in an export. */
function readByArrow(t, table) {
  const path = join((t.context.folder ??= folderFor(t)), 'table.arrows');
  writeFileSync(path, table.toIPC());
  return peer.readStream(path)[0];
}

async function assertImports(t, expected, fill, label) {
  const [structs, allocated] = [newStructs(), peer.bytesAllocated()];
  fill(...structs);
  t.true(peer.bytesAllocated() > allocated);
  const table = await importDeviceArray(...structs);
  t.is(peer.bytesAllocated(), allocated, 'the structs were released');
  t.is(table.memory, 'host');
  const actual = readByArrow(t, table);
  t.is(peer.difference(actual, expected), '', label);
  peer.drop(actual);
  table.dispose();
}

test.serial(
  'random tables that Arrow C++ exports are imported, whole, sliced, and with an offset at the root',
  async (t) => {
    for (const {path, start} of CASES) {
      const batches = peer.readStream(fromRoot(path));
      for (const batch of batches) {
        const first = Math.min(start, peer.rowsOf(batch));
        const count = Math.max(peer.rowsOf(batch) - first - 2, 0);
        const sliced = peer.slice(batch, first, count);
        await assertImports(t, batch, (...structs) => peer.exportBatch(batch, ...structs), path);
        await assertImports(t, sliced, (...structs) => peer.exportBatch(sliced, ...structs), `${path} sliced`);
        await assertImports(
          t,
          sliced,
          (...structs) => peer.exportWithOffset(batch, ...structs, first, count),
          `${path} root`,
        );
        peer.drop(sliced);
      }
      batches.forEach(peer.drop);
    }
  },
);

async function assertExports(t, table, label) {
  const structs = newStructs();
  const expected = readByArrow(t, table);
  const exporting = exportDeviceArray(table, ...structs);
  table.dispose();
  await exporting;
  const actual = peer.importBatch(...structs);
  t.is(peer.difference(actual, expected), '', label);
  [actual, expected].forEach(peer.drop);
}

test.serial('Arrow C++ imports and validates random tables that we export, and its release frees them', async (t) => {
  for (const {path} of CASES) await assertExports(t, await concat(readFileSync(fromRoot(path))), path);
  await collectAll();
  t.is(addon().poolUsage().inUse, 0);
});

test.serial('an export holds the memory of its table, and no other', async (t) => {
  const [table, structs] = [await concat(numbered(10_000)), newStructs()];
  const {inUse} = addon().poolUsage();
  await exportDeviceArray(table, ...structs);
  table.dispose();
  const batch = peer.importBatch(...structs);
  t.is(addon().poolUsage().inUse, inUse);
  peer.drop(batch);
  t.true(addon().poolUsage().inUse <= inUse - table.byteLength);
});

test.serial('the types and flags that the random tables lack, in both directions', async (t) => {
  const {Field, IntervalUnit} = arrow;
  const entries = new arrow.Struct([
    new Field('key', new arrow.Utf8(), false),
    new Field('value', new arrow.Int8(), true),
  ]);
  const schema = new arrow.Schema([
    new Field('months', new arrow.Interval(IntervalUnit.YEAR_MONTH), false),
    new Field('days', new arrow.Interval(IntervalUnit.DAY_TIME), true),
    new Field('ordered', new arrow.Dictionary(new arrow.Utf8(), new arrow.Uint8(), 0, true), true),
    new Field('sorted', new arrow.Map_(new Field('entries', entries, false), true), true),
    new Field('', new arrow.Struct([]), true, new Map([['', '']])),
  ]);
  for (const each of [schema, new arrow.Schema([])]) {
    const table = await concat(new arrow.Table(each));
    const batch = readByArrow(t, table);
    await assertImports(t, batch, (...structs) => peer.exportBatch(batch, ...structs));
    await assertExports(t, table);
  }
});

test('the example runs', async (t) => {
  const {stdout, stderr} = await execute(process.execPath, [fromRoot('examples/c-data.js')]);
  t.is(stdout, '3 rows in host memory: [9.5,12,3.25]\n', stderr);
});
