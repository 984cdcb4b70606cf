import {NODE_WORDS} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {bytesOf} from '../util/sizes.js';
import {deviceOf, type Entry, numberOf} from './entry.js';
import {NumberQueue} from './number-queue.js';
import type {Shelf} from './shelf.js';
import type {Extent, SpillFile} from './spill-file.js';
import type {SpillSpace} from './spill-space.js';

// What says where spilled tables are. It is on disk too, as a tree, so that memory does not grow with the data.

/** Stands for a log's tables from `first` up to `end`. At level 0 it lists them; above, it lists lower records. */
export interface SpillRecord extends Extent {
  readonly first: number;
  readonly end: number;
  readonly level: number;
}

const RECORDS_PER_INDEX = 8;
const TABLE_WORDS = 5;
const RECORD_WORDS = 7;
/** Where `end` is among those. */
const END = 5;
const NO_FILES: readonly never[] = [];

/** `bodies` are in the file that the result goes to. */
export function encodeTables(entries: readonly Entry[], bodies: readonly Extent[]): Uint8Array {
  const stride = TABLE_WORDS + entries[0].header.length;
  const words = new Float64Array(entries.length * stride);
  entries.forEach(({partition, origin, header}, i) => {
    const {offset, size, checksum} = bodies[i];
    words.set([partition, numberOf(origin), offset, size, checksum], i * stride);
    words.set(header, i * stride + TABLE_WORDS);
  });
  return bytesOf(words);
}

export async function readTables(record: SpillRecord, shape: Shape): Promise<Entry[]> {
  const {file} = record;
  return (await readRows(record, TABLE_WORDS + shape.nodes.length * NODE_WORDS)).map((row) => {
    const [partition, device, offset, size, checksum] = row;
    const header = row.subarray(TABLE_WORDS);
    const origin = deviceOf(device);
    return {shape, header, rows: header[0], partition, bytes: size, origin, place: {file, offset, size, checksum}};
  });
}

/** The first run of records that is long enough to be replaced by an index. Levels never rise along `records`. */
export function recordsToIndex(records: readonly SpillRecord[]): SpillRecord[] | undefined {
  const at = records.findIndex(({level}, i) => records[i + RECORDS_PER_INDEX - 1]?.level === level);
  return at < 0 ? undefined : records.slice(at, at + RECORDS_PER_INDEX);
}

export function encodeIndex(records: readonly SpillRecord[]): Uint8Array {
  return bytesOf(Float64Array.from(records.flatMap(rowOf)));
}

/** The records under `index` that reach beyond table `from`. The files of earlier ones may be gone. */
export async function readIndex(index: SpillRecord, from: number, space: SpillSpace): Promise<SpillRecord[]> {
  return (await readRows(index, RECORD_WORDS)).filter((row) => row[END] > from).map((row) => recordOf(row, space));
}

/** The roots of a log's records, in order, and the holds on the files that they and their tables are in. */
export class Roots {
  readonly #rows: NumberQueue;
  /** Each file is held until the tables before its `end` are dropped. */
  #files: readonly {file: SpillFile; end: number}[] = NO_FILES;

  constructor(private readonly shelf: Shelf) {
    this.#rows = new NumberQueue(shelf.cells);
  }

  all(): SpillRecord[] {
    return rowsOf(Float64Array.from(this.#rows.peek()), RECORD_WORDS).map((row) => recordOf(row, this.shelf.space));
  }

  /** Table `number` must be on disk. */
  covering(number: number): SpillRecord {
    return this.all().find(({end}) => end > number) as SpillRecord;
  }

  add(record: SpillRecord): void {
    const {file, end} = record;
    this.#rows.push(rowOf(record));
    const last = this.#files.at(-1);
    if (last?.file === file) return void (last.end = end);
    file.hold();
    // Unlike push(), this leaves no spare room, which thousands of logs would each have.
    this.#files = this.#files.toSpliced(this.#files.length, 0, {file, end});
  }

  /** Replaces the records that `index` lists. A later record in its file must follow, to hold that file. */
  addIndex(index: SpillRecord): void {
    const records = this.all();
    const [before, after] = [records.filter((r) => r.end <= index.first), records.filter((r) => r.first >= index.end)];
    this.#rows.drop();
    this.#rows.push([...before, index, ...after].flatMap(rowOf));
  }

  /** Drops what only the tables before `start` need. */
  dropBefore(start: number): void {
    while (this.#rows.length > 0 && this.#rows.peek(RECORD_WORDS)[END] <= start) this.#rows.drop(RECORD_WORDS);
    for (; this.#files.length > 0 && this.#files[0].end <= start; this.#files = this.#files.slice(1))
      this.#files[0].file.letGo();
  }
}

function rowOf({file, offset, size, checksum, first, end, level}: SpillRecord): number[] {
  return [file.id, offset, size, checksum, first, end, level];
}

function recordOf([id, offset, size, checksum, first, end, level]: Float64Array, space: SpillSpace): SpillRecord {
  return recordAt({file: space.numbered(id), offset, size, checksum}, first, end, level);
}

export function recordAt(
  {file, offset, size, checksum}: Extent,
  first: number,
  end: number,
  level: number,
): SpillRecord {
  return {file, offset, size, checksum, first, end, level};
}

async function readRows(extent: Extent, stride: number): Promise<Float64Array[]> {
  const block = await extent.file.read(extent);
  const words = new Float64Array(block.expose().slice(0));
  block.release();
  return rowsOf(words, stride);
}

function rowsOf(words: Float64Array, stride: number): Float64Array[] {
  return Array.from({length: words.length / stride}, (_, i) => words.subarray(i * stride, (i + 1) * stride));
}
