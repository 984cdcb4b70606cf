// Random rows of one size, whose key is the column `a`.
import {randomFillSync, randomInt} from 'node:crypto';
import {type Data, makeData, makeVector, RecordBatch, Table, Utf8} from 'apache-arrow';

export const ROW_BYTES = 32;

const randomInts = (rows: number): ReturnType<typeof makeVector> => makeVector(randomFillSync(new BigInt64Array(rows)));

/** Four Int64 columns. */
export function intRows(rows: number): Table {
  return new Table({a: randomInts(rows), b: randomInts(rows), c: randomInts(rows), d: randomInts(rows)});
}

/** A key of 4 letters, an Int64, and a text of 0 to 24 letters. With their offsets, they average `ROW_BYTES`. */
export function stringRows(rows: number, batchRows: number): RecordBatch[] {
  return Array.from({length: Math.ceil(rows / batchRows)}, (_, i) => {
    const length = Math.min(batchRows, rows - i * batchRows);
    return new RecordBatch({a: letters(length, 4, 4), b: randomInts(length).data[0], c: letters(length, 0, 24)});
  });
}

function letters(length: number, shortest: number, longest: number): Data<Utf8> {
  const valueOffsets = new Int32Array(length + 1);
  for (let row = 0; row < length; row++) valueOffsets[row + 1] = valueOffsets[row] + randomInt(shortest, longest + 1);
  const data = randomFillSync(new Uint8Array(valueOffsets[length])).map((byte) => 0x61 + (byte % 26));
  return makeData({type: new Utf8(), length, valueOffsets, data});
}
