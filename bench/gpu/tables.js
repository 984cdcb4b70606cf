// Random batches for the GPU benchmarks, made without Python or a generator, which a GPU host may lack.
import {randomFillSync} from 'node:crypto';
import {DateDay, Decimal, Int32, Int64, makeData, RecordBatch, Utf8} from 'apache-arrow';

export const INT_ROW_BYTES = 32;
/** On average. */
export const LINEITEM_ROW_BYTES = 169;

const fixed = (type, length, words) =>
  makeData({type, length, data: new type.ArrayType(randomFillSync(new Uint32Array(length * words)).buffer)});

function text(length, shortest, longest) {
  const valueOffsets = new Int32Array(length + 1);
  for (let row = 0; row < length; row++)
    valueOffsets[row + 1] = valueOffsets[row] + shortest + Math.floor(Math.random() * (longest - shortest + 1));
  const data = randomFillSync(new Uint8Array(valueOffsets[length])).map((byte) => 0x61 + (byte % 26));
  return makeData({type: new Utf8(), length, valueOffsets, data});
}

const batchOf = (columns) =>
  new RecordBatch(Object.fromEntries(columns.map((data, i) => ['abcdefghijklmnop'[i], data])));
const times = (count, make) => Array.from({length: count}, make);

/** Four Int64 columns, `a` to `d`. */
export const intColumns = (rows) => batchOf(times(4, () => fixed(new Int64(), rows, 2)));

/** The types of TPC-H's lineitem, and about its lengths of text. The key is `a`. */
export const lineitemColumns = (rows) =>
  batchOf([
    ...times(3, () => fixed(new Int64(), rows, 2)),
    fixed(new Int32(), rows, 1),
    ...times(4, () => fixed(new Decimal(2, 15, 128), rows, 4)),
    ...times(2, () => text(rows, 1, 1)),
    ...times(3, () => fixed(new DateDay(), rows, 1)),
    text(rows, 7, 17),
    text(rows, 3, 6),
    text(rows, 10, 43),
  ]);
