// Measures the device path beside its limits, in alternating rounds: partition() and output.write() against a copy within
// the device, and a transfer between two processes against ucx_perftest. Without TEST_DEVICE=gpu it only rehearses, on
// the emulator. An argument chooses the rows whose name has it.
import {Caller, cuda, isEmulated} from '../test/support/helpers/device.js';
import assert from 'node:assert/strict';
import {randomUUID} from 'node:crypto';
import {Communicator, ExchangeServer, ExchangeSource, hash, partition} from 'gpu-exchange';
import {median, sum} from './data.js';
import {INT_ROW_BYTES, intColumns, LINEITEM_ROW_BYTES, lineitemColumns} from './gpu/tables.js';
import {ourTransfer} from './gpu/transfer.js';
import {perftest} from './perftest.js';

const MiB = 2 ** 20;
const [ROUNDS, REPEATS] = isEmulated ? [1, 2] : [5, 20];
/** The emulator is some thousand times slower. */
const scaled = (bytes) => (isEmulated ? bytes / 1024 : bytes);
const stream = cuda.createStream();

async function secondsOf(action) {
  const start = performance.now();
  await action();
  return (performance.now() - start) / 1000;
}

const node = await Communicator.create();
const server = new ExchangeServer(node);

/** Gives the sum of `REPEATS` results of `action`, of which two run at a time. */
async function twoAtATime(action) {
  async function half() {
    let total = 0;
    for (let i = 0; i < REPEATS / 2; i++) total += await action();
    return total;
  }
  return sum(await Promise.all([half(), half()]));
}

/** The ways to split a table `REPEATS` times. Each gives the rows that came out. */
const SPLITS = {
  /** With the server's defaults, and a reader in this process for each partition. */
  async 'output.write()'(table, partitioning) {
    const taskId = randomUUID();
    const output = server.createOutput({taskId, partitioning});
    async function read(_, partition) {
      let rows = 0;
      for await (const piece of new ExchangeSource(node, {address: node.address, taskId, partition})) {
        rows += piece.numRows;
        piece.dispose();
      }
      return rows;
    }
    const writing = twoAtATime(() => output.write(table).then(() => 0)).then(() => output.end());
    const [, ...rows] = await Promise.all([writing, ...Array.from({length: partitioning.count}, read)]);
    return sum(rows);
  },

  'partition()': (table, partitioning) =>
    twoAtATime(async () => {
      const pieces = await partition(table, partitioning);
      const rows = sum(pieces.map(({numRows}) => numRows));
      for (const piece of pieces) piece.dispose();
      return rows;
    }),
};

/** This and the next return the bytes in a pass, and a function for each side that gives its seconds. */
function splitting(split, table, count, [from, to]) {
  const bytes = sum(table.columns.flatMap(({buffers}) => buffers.map((buffer) => buffer?.byteLength ?? 0)));
  return {
    bytes: bytes * REPEATS,
    ours: () => secondsOf(async () => assert.equal(await split(table, hash(['a'], count)), table.numRows * REPEATS)),
    limit: () =>
      secondsOf(() => {
        for (let i = 0; i < REPEATS; i++) cuda.copy(to, from, bytes, stream);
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
async function reportSplits(kind, make, rowBytes, size, counts, target) {
  const [caller, bytes] = [new Caller(stream), scaled(size * MiB)];
  const table = caller.table(make(Math.floor(bytes / rowBytes)));
  // With room for text that came out longer than the average.
  const copies = [cuda.malloc(2 * bytes), cuda.malloc(2 * bytes)];
  for (const [way, split] of Object.entries(SPLITS)) {
    for (const count of counts) {
      const name = `${way}, ${size} MiB of ${kind}, ${count} ways`;
      await report(name, 'copy', count <= 256 && target, splitting(split, table, count, copies), isEmulated ? 0 : 1);
    }
  }
  caller.free();
  for (const ptr of copies) cuda.free(ptr);
}

// The largest input comes last, in case time runs out.
await reportSplits('four Int64', intColumns, INT_ROW_BYTES, 64, [8, 64, 256, 1024], 50);
await reportSplits("lineitem's types", lineitemColumns, LINEITEM_ROW_BYTES, 64, [8, 256], 25);
for (const size of [8, 64]) {
  await report(`two processes, tables of ${size} MiB`, 'ucx_perftest', 80, transfer(isEmulated ? MiB : size * MiB), 0);
}
await reportSplits('four Int64', intColumns, INT_ROW_BYTES, 1024, [8, 256], 50);
await node.close();
