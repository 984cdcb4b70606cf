// wide.js COLUMNS ROWS PARTITIONS. Sends one batch of Int32 columns over shared memory, under a 64 MiB limit.
// Prints the bytes of the output's tables, and those on the link, which include headers, each over the bytes written.
import assert from 'node:assert/strict';
import {Communicator, ExchangeServer, hash} from 'gpu-exchange';
import {randomInts} from '../data.js';
import {readPartitions, writeEach} from '../exchange.js';

const [columns, rows, count] = process.argv.slice(2).map(Number);
const [producer, consumer] = await Promise.all([0, 1].map(() => Communicator.create({transport: 'shm'})));
const server = new ExchangeServer(producer, {memoryLimit: 64 * 2 ** 20});
const output = server.createOutput({taskId: 'wide', partitioning: hash(['c0'], count)});

const [arrived] = await Promise.all([
  readPartitions(consumer, {address: producer.address, taskId: 'wide'}, count),
  writeEach(output, [randomInts(columns, rows)]),
]);
assert.equal(arrived, rows);
await output.delivered();
const bytes = 4 * columns * rows;
console.log(JSON.stringify({tables: output.stats().bytes / bytes, link: producer.stats().peers[0].bytesSent / bytes}));
await Promise.all([consumer.close(), producer.close()]);
