// A caller that takes away or rewrites the memory of an input too soon gets rows or a typed error, and never a crash.
import {Int32, makeData, RecordBatch} from 'apache-arrow';
import test from 'ava';
import {concat, RpcClient, RpcServer} from 'gpu-exchange';
import {nodeFor} from '../support/helpers/exchange.js';
import {folderFor, python, runProgram} from '../support/helpers/processes.js';
import {collect, idsOnly} from '../support/helpers/tables.js';

const transfer = ({buffer}) => void structuredClone(buffer, {transfer: [buffer]});
const LOST = {code: 'CORRUPT_DATA', message: /was transferred, shrunk or freed before it was read/};

for (const harm of ['transfer', 'shrink']) {
  test.serial(`${harm}: every operation gives the right rows or CORRUPT_DATA`, async (t) => {
    const folder = folderFor(t);
    await python('changing.write_named_rows', folder, 20_000);
    const env = {UV_THREADPOOL_SIZE: '1', MALLOC_MMAP_THRESHOLD_: '65536'};
    const {status, stdout, stderr} = await runProgram('lost-inputs', {folder, harm}, env);
    t.is(status, 0, stderr);
    const outcomes = JSON.parse(stdout);
    for (const [name, outcome] of Object.entries(outcomes))
      t.regex(outcome, name.endsWith('before') ? /^CORRUPT_DATA$/ : /^(right|CORRUPT_DATA)$/, name);
    // These have handed all their rows to one job.
    for (const name of ['from table', 'partition table', 'partition bytes']) t.is(outcomes[`${name} queued`], 'right');
  });
}

test.serial(
  'offsets, views, indices and type codes that change give well-formed tables or a typed error',
  async (t) => {
    const folder = folderFor(t);
    const layouts = await python('changing.write_layouts', folder, 10_000);
    const {status, stdout, stderr} = await runProgram('rewritten-inputs', {folder, layouts, rounds: 100});
    t.is(status, 0, stderr);
    t.deepEqual(Object.keys(JSON.parse(stdout)), layouts);
  },
);

test('nulls that have not been counted are not lost with their bitmap', async (t) => {
  for (const [buffer, takeAway] of [
    [new ArrayBuffer(1), transfer],
    [new ArrayBuffer(1, {maxByteLength: 1}), (view) => view.buffer.resize(0)],
  ]) {
    const nullBitmap = new Uint8Array(buffer).fill(0b101);
    const batch = new RecordBatch({id: makeData({type: new Int32(), data: Int32Array.of(1, 2, 3), nullBitmap})});
    // The constructor has counted them, but a slice must count again.
    const slice = batch.slice(1);
    takeAway(nullBitmap);
    await t.throwsAsync(concat(slice), LOST);
  }
});

test("a call's bytes that are transferred too soon are refused, and not sent as none", async (t) => {
  const [node, other] = [await nodeFor(t), await nodeFor(t)];
  new RpcServer(other, {doAction: (_, body) => body, doExchange: (_, input) => input});
  const client = new RpcClient(node, other.address);
  const body = new Uint8Array(100);
  const whileDialling = client.doAction('echo', body);
  transfer(body);
  await t.throwsAsync(whileDialling, LOST);
  await t.throwsAsync(client.doAction('echo', body), LOST);
  await t.throwsAsync(collect(client.doExchange('', {table: idsOnly(4), appMetadata: body})), LOST);
  t.is((await client.doAction('echo', new Uint8Array())).length, 0);
});
