// dictionary.js BATCHES batches|stream PASSES. Exchanges batches whose dictionary gains a value for each of their rows,
// as apache-arrow's objects or as the bytes of one IPC stream with delta dictionaries. Prints seconds for each pass.
import assert from 'node:assert/strict';
import {
  Dictionary,
  Int32,
  makeData,
  RecordBatch,
  RecordBatchStreamWriter,
  Utf8,
  Vector,
  vectorFromArray,
} from 'apache-arrow';
import {Communicator, ExchangeServer, hash} from 'gpu-exchange';
import {readPartitions, writeEach} from '../exchange.js';

const [BATCH_ROWS, PARTITIONS] = [100, 8];
const [batchCount, form, passes] = process.argv.slice(2);
const wordOf = (id) => `word ${id}`;
const node = await Communicator.create();
const server = new ExchangeServer(node);

function makeInputs() {
  const type = new Dictionary(new Utf8(), new Int32());
  const chunks = [];
  const batches = Array.from({length: batchCount}, (_, i) => {
    const data = Int32Array.from({length: BATCH_ROWS}, (_, row) => i * BATCH_ROWS + row);
    chunks.push(...vectorFromArray(Array.from(data, wordOf), new Utf8()).data);
    const dictionary = new Vector([...chunks]);
    // The ids are a copy, since apache-arrow writes a broken stream if two columns in a row share their buffer.
    const id = makeData({type: new Int32(), data: data.slice()});
    return new RecordBatch({id, word: makeData({type, data, dictionary})});
  });
  // apache-arrow writes the chunks that a dictionary has gained as deltas.
  return form === 'stream' ? [RecordBatchStreamWriter.writeAll(batches).toUint8Array(true)] : batches;
}

/** Returns seconds. Each pass has new inputs, so that nothing which the library remembers of a dictionary helps it. */
async function pass(taskId, countRows) {
  const inputs = makeInputs();
  const start = performance.now();
  const [rows] = await Promise.all([
    readPartitions(node, {address: node.address, taskId}, PARTITIONS, countRows),
    writeEach(server.createOutput({taskId, partitioning: hash(['id'], PARTITIONS)}), inputs),
  ]);
  assert.equal(rows, batchCount * BATCH_ROWS);
  return (performance.now() - start) / 1000;
}

const seconds = [];
while (seconds.length < passes) seconds.push(await pass(`pass ${seconds.length}`));
// Outside the clock: every row still has its word.
await pass('check', (batch) => batch.toArray().filter(({id, word}) => word === wordOf(id)).length);
console.log(JSON.stringify(seconds));
await node.close();
