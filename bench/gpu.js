// Measures the device path beside its limits, in alternating rounds: partition() against a copy within the device, and
// a transfer between two processes against ucx_perftest. Without TEST_DEVICE=gpu it only rehearses, on the emulator.
// An argument chooses the rows whose name has it.
import {cuda, isEmulated} from '../test/support/helpers/device.js';
import assert from 'node:assert/strict';
import {randomFillSync} from 'node:crypto';
import {Field, Int64, Schema} from 'apache-arrow';
import {hash, partition} from 'gpu-exchange';
import {median} from './data.js';
import {ourTransfer} from './gpu/transfer.js';
import {perftest} from './perftest.js';

const MiB = 2 ** 20;
const ROW_BYTES = 32;
const ROUNDS = isEmulated ? 1 : 5;
/** The emulator is some thousand times slower. */
const scaled = (bytes) => (isEmulated ? bytes / 1024 : bytes);
const stream = cuda.createStream();

async function secondsOf(action) {
  const start = performance.now();
  await action();
  return (performance.now() - start) / 1000;
}

/** Four columns of random Int64, end to end in one allocation. */
function randomTable(bytes) {
  const [ptr, columnBytes, numRows] = [cuda.malloc(bytes), bytes / 4, bytes / ROW_BYTES];
  cuda.write(ptr, randomFillSync(new Uint8Array(columnBytes)), stream);
  const columns = [0, 1, 2, 3].map((i) => {
    const values = {ptr: ptr + BigInt(i * columnBytes), byteLength: columnBytes};
    if (i > 0) cuda.copy(values.ptr, ptr, columnBytes, stream);
    return {length: numRows, nullCount: 0, buffers: [null, values]};
  });
  const schema = new Schema([...'abcd'].map((name) => new Field(name, new Int64())));
  return {ptr, table: {schema, numRows, columns, device: 0, stream}};
}

/** Each of these returns the bytes in a pass, and a function for each side that gives its seconds. */
function partitioning({ptr, table}, copy, count) {
  const [bytes, repeats] = [table.numRows * ROW_BYTES, isEmulated ? 2 : 20];
  async function partitionSome() {
    for (let i = 0; i < repeats / 2; i++) {
      const pieces = await partition(table, hash(['a'], count));
      assert.equal(
        pieces.reduce((rows, piece) => rows + piece.numRows, 0),
        table.numRows,
      );
      for (const piece of pieces) piece.dispose();
    }
  }
  return {
    bytes: bytes * repeats,
    ours: () => secondsOf(() => Promise.all([partitionSome(), partitionSome()])),
    limit: () =>
      secondsOf(() => {
        for (let i = 0; i < repeats; i++) cuda.copy(copy, ptr, bytes, stream);
        cuda.synchronize(stream);
      }),
  };
}

function transfer(tableBytes) {
  const tables = isEmulated ? 4 : (16_384 * MiB) / tableBytes;
  return {
    bytes: tables * tableBytes,
    ours: () => ourTransfer(tableBytes, tables),
    limit: () => perftest(tableBytes, tables, isEmulated ? 'host' : 'cuda'),
  };
}

async function report(name, limitName, target, {bytes, ...sides}, warmUps) {
  if (!name.includes(process.argv[2] ?? '')) return;
  const speeds = {ours: [], limit: []};
  for (let round = -warmUps; round < ROUNDS; round++) {
    for (const side of round % 2 ? ['limit', 'ours'] : ['ours', 'limit']) {
      const speed = bytes / (await sides[side]()) / 1e9;
      if (round >= 0) speeds[side].push(speed);
    }
  }
  const [ours, limit] = [median(speeds.ours), median(speeds.limit)];
  const verdict = target ? `${target}%: ${(100 * ours) / limit >= target ? 'met' : 'missed'}` : 'none';
  const figures = [
    ours.toFixed(1),
    `${limitName} ${limit.toFixed(1)}`,
    `${((100 * ours) / limit).toFixed(0)}%`,
    verdict,
  ];
  assert(ours > 0 && limit > 0);
  console.log(`| ${name} | ${isEmulated ? 'rehearsed' : figures.join(' | ')} |`);
}

console.log(`${cuda.deviceName()}, Node ${process.version}; medians of ${ROUNDS} rounds\n`);
console.log('| Work | Ours, GB/s | Limit, GB/s | Share | Target |\n|---|---|---|---|---|');
for (const size of [64, 1024]) {
  const [input, copy] = [randomTable(scaled(size * MiB)), cuda.malloc(scaled(size * MiB))];
  for (const count of [8, 64, 256, 1024]) {
    const name = `partition(), ${size} MiB of 32-byte rows, ${count} ways, two at a time`;
    await report(name, 'copy', count <= 256 && 50, partitioning(input, copy, count), isEmulated ? 0 : 1);
  }
  for (const ptr of [input.ptr, copy]) cuda.free(ptr);
}
for (const size of [8, 64]) {
  await report(`two processes, tables of ${size} MiB`, 'ucx_perftest', 80, transfer(isEmulated ? MiB : size * MiB), 0);
}
