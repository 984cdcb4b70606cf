// Takes a cudf::table through an exchange, and each partition back into libcudf. Run with: npm run test:libcudf
import assert from 'node:assert/strict';
import {createRequire} from 'node:module';
import {Communicator, concat, ExchangeServer, ExchangeSource, hash} from 'gpu-exchange';
import {DEVICE_ARRAY_BYTES, exportDeviceArray, importDeviceArray, SCHEMA_BYTES} from 'gpu-exchange/c-data';

const cudf = createRequire(import.meta.url)('../../build/libcudf/addon.node');
const newStructs = () => [new Uint8Array(DEVICE_ARRAY_BYTES), new Uint8Array(SCHEMA_BYTES)];
const [ROWS, PARTITIONS] = [1_000_000, 4];

const scanned = cudf.makeTable(ROWS);
const expectedSizes = cudf.partitionSizes(scanned, PARTITIONS);

const node = await Communicator.create();
const partitioning = hash(['id'], PARTITIONS, {algorithm: 'cudf-26'});
const output = new ExchangeServer(node).createOutput({taskId: 'scan', partitioning});

async function produce() {
  const structs = newStructs();
  cudf.exportTable(scanned, ...structs);
  const table = await importDeviceArray(...structs);
  await output.write(table);
  table.dispose();
  await output.end();
}

async function consume(partition) {
  const table = await concat(new ExchangeSource(node, {address: node.address, taskId: 'scan', partition}));
  const structs = newStructs();
  await exportDeviceArray(table, ...structs);
  table.dispose();
  const received = cudf.importTable(...structs);

  // libcudf would have put all these rows here, and no others.
  const sizes = cudf.partitionSizes(received, PARTITIONS);
  assert.deepEqual(
    sizes,
    expectedSizes.map((size, i) => (i === partition ? size : 0)),
  );
  console.log(`partition ${partition} is a cudf::table of ${sizes[partition]} rows`);
}

await Promise.all([produce(), ...expectedSizes.map((_, partition) => consume(partition))]);
await node.close();
