// A dictionary that grows with each batch costs each batch only the values that it uses.
import {
  Dictionary,
  Int16,
  Int32,
  Int64,
  makeData,
  RecordBatch,
  RecordBatchStreamWriter,
  Uint16,
  Utf8,
  Utf8View,
  Vector,
  vectorFromArray,
} from 'apache-arrow';
import test from 'ava';
import {concat, PackedTable, partition, roundRobin} from 'gpu-exchange';
import {bytesSource, readIpc} from '../../dist/internals.js';
import {exchangeFor, writeAll} from '../support/helpers/exchange.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {collect, sequence, tableOf, valuesOf} from '../support/helpers/tables.js';

const ROWS = 100;
const wordOf = (code) => (code % 97 === 5 ? null : `word ${code}`);

/** Each batch adds a chunk of values. Most of its rows use those; a few use earlier ones, or are null. */
function growing(count, indices, isOrdered = false) {
  const [type, chunks, random] = [new Dictionary(new Utf8(), indices, 0, isOrdered), [], randomFrom(count)];
  const words = [];
  const batches = sequence(count).map((i) => {
    chunks.push(...vectorFromArray(sequence(ROWS, i * ROWS).map(wordOf), new Utf8()).data);
    const codes = sequence(ROWS, i * ROWS).map((code, row) => (row % 20 ? code : Math.floor(random() * code)));
    words.push(...codes.map((code, row) => (row === 1 ? null : wordOf(code))));
    const data = indices.ArrayType.from(codes, indices.bitWidth === 64 ? BigInt : Number);
    const nullBitmap = new Uint8Array(16).fill(255).fill(0b1111_1101, 0, 1);
    return new RecordBatch({word: makeData({type, data, nullBitmap, dictionary: new Vector([...chunks])})});
  });
  return {batches, words};
}

const streamOf = (batches) => RecordBatchStreamWriter.writeAll(batches).toUint8Array(true);

for (const [indices, count] of [
  [new Int16(), 300],
  [new Uint16(), 400],
  [new Int32(), 200],
  [new Int64(), 200],
]) {
  test(`${indices} indices: rows keep their values, from batches and from a stream of deltas`, async (t) => {
    const {output, read} = await exchangeFor(t);
    const {batches, words} = growing(count, indices);
    for (const [taskId, input] of Object.entries({batches, stream: streamOf(batches)})) {
      // apache-arrow cannot read 64-bit indices.
      const task = output({taskId, schema: growing(1, new Int32()).batches[0].schema});
      await writeAll(task, input);
      t.deepEqual(valuesOf(await concat(read({taskId})), 'word'), words);
      t.true(task.stats().bytes < words.length * 30);
    }
    const [piece] = await partition(batches.at(-1), roundRobin(1));
    const plain = tableOf({word: [[], new Utf8()]});
    t.deepEqual(valuesOf(await concat([plain, piece]), 'word'), words.slice(-ROWS));
  });
}

test('the kernel is told only of the chunks that a batch uses', async (t) => {
  const slices = await collect(readIpc(bytesSource(streamOf(growing(400, new Int32()).batches)), 0, Infinity, true));
  t.true(slices.slice(50).every(({table}) => table.children[0].children.length <= 6));
});

test('a copy keeps every value, as does any piece of an ordered dictionary', async (t) => {
  const sizeOf = (table) => new Set(table.toArrow().data.children[0].dictionary).size;
  const all = new Set(sequence(100 * ROWS).map(wordOf)).size;
  t.is(sizeOf(await PackedTable.from(growing(100, new Int32()).batches.at(-1))), all);
  t.is(sizeOf((await partition(growing(100, new Int32(), true).batches.at(-1), roundRobin(1)))[0]), all);
});

test('an index outside the dictionary is refused, whichever chunks are left out', async (t) => {
  for (const code of [-1, 100 * ROWS]) {
    const batch = growing(100, new Int32()).batches.at(-1);
    batch.data.children[0].values[7] = code;
    await t.throwsAsync(partition(batch, roundRobin(2)), {code: 'CORRUPT_DATA', message: /"word"/});
  }
});

test('the few long views that a batch uses of a large dictionary keep their characters', async (t) => {
  const words = sequence(5000).map((code) => `a word that is not inline, ${code}`);
  const type = new Dictionary(new Utf8View(), new Int32());
  const dictionary = vectorFromArray(words, new Utf8View());
  const batch = new RecordBatch({word: makeData({type, data: Int32Array.of(4999, 7), dictionary})});
  t.deepEqual(valuesOf((await partition(batch, roundRobin(1)))[0], 'word'), [words[4999], words[7]]);
});
