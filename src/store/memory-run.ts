import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {Body} from '../table/body.js';
import {Piece, PIECE_WORDS, type Run} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {ignore} from '../util/async.js';
import {KiB, sum} from '../util/sizes.js';
import {countBytes, type Owner} from './owner.js';

/** What a run's objects take of the heap. */
const RUN_OVERHEAD = 512;
const LARGE_INDEX_BYTES = 64 * KiB;

/** Pieces that lie one after another in a block, as rows of their run's index. */
export interface Span {
  readonly first: number;
  end: number;
  bytes: number;
}

/** Gives back the memory that something has been holding. */
export type LetGo = () => void;

/** A block that is counted until its pieces have been dropped, and the bodies that were cut from it have gone. */
class CountedBlock {
  pieces = 0;
  #holds = 1;

  constructor(
    readonly block: Block,
    private readonly count: (bytes: number) => void,
  ) {
    count(block.byteLength);
  }

  hold(): LetGo {
    this.#holds++;
    return () => this.#letGo();
  }

  /** The run's own reference goes at once, so that a reader in this thread can have the block without a copy. */
  dropPieces(count: number): void {
    if (count === 0 || (this.pieces -= count) > 0) return;
    this.block.release();
    this.#letGo();
  }

  #letGo(): void {
    if (--this.#holds === 0) this.count(-this.block.byteLength);
  }
}

/** A run in memory, whose pieces are dropped as their readers pass them. A row is a piece's place in the index. */
export class MemoryRun {
  readonly shape: Shape;
  /** The bytes of the pieces that have not been dropped. */
  liveBytes = 0;
  #livePieces = 0;
  #index!: Float64Array;
  #headers!: Uint8Array;
  #isDropped!: Uint8Array;
  #blocks: CountedBlock[] = [];
  /** For the index and the headers. */
  #overhead = 0;
  #countOverhead: (bytes: number) => void = ignore;
  #isParked = false;

  /** Takes over `run`, whose partition p is in bucket p % buckets. */
  constructor(
    run: Run,
    private readonly buckets: number,
    private readonly owner: Owner,
    /** The device that the rows were written from. */
    readonly origin: Device | undefined,
  ) {
    this.shape = run.shape;
    this.#adopt(run, (bytes) => countBytes(owner, bytes));
    for (let row = 0; row < this.rows; row++) this.#countBuffered(row, 1);
  }

  get rows(): number {
    return this.#index.length / PIECE_WORDS;
  }

  get isEmpty(): boolean {
    return this.#livePieces === 0;
  }

  get device(): Device | undefined {
    return this.#blocks[0].block.device;
  }

  /** Whether it was moved to the host to make room on its device. It is outside the budget there. */
  get isParked(): boolean {
    return this.#isParked;
  }

  /** What it takes from the budget. */
  get cost(): number {
    if (this.#isParked) return 0;
    return this.#overhead + sum(this.#blocks, ({pieces, block}) => (pieces > 0 ? block.byteLength : 0));
  }

  /** Whether a copy of the pieces that are left would cost half as much, or less. */
  get isSparse(): boolean {
    return this.cost >= 2 * (RUN_OVERHEAD + this.liveBytes + (this.#overhead * this.#livePieces) / this.rows);
  }

  field(row: number, field: Piece): number {
    return this.#index[row * PIECE_WORDS + field];
  }

  bucketOf(row: number): number {
    return this.field(row, Piece.Partition) % this.buckets;
  }

  /** The first row that is not before the piece `number` of `bucket`. */
  findRow(bucket: number, number: number): number {
    let [low, high] = [0, this.rows];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.bucketOf(middle) - bucket || this.field(middle, Piece.Number) - number) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The pieces from row `first` up to `end` that have not been dropped. */
  spans(first: number, end: number): Span[] {
    const spans: Span[] = [];
    let last: Span | undefined;
    for (let row = first; row < end; row++) {
      if (this.#isDropped[row]) continue;
      if (last?.end !== row || this.field(row, Piece.Block) !== this.field(row - 1, Piece.Block))
        spans.push((last = {first: row, end: row, bytes: 0}));
      last.end++;
      last.bytes += this.field(row, Piece.Size);
    }
    return spans;
  }

  /** The span as a body, without a copy. The caller must release its block, and call `letGo` once that is out of use. */
  lend({first, end, bytes}: Span): {body: Body; letGo: LetGo} {
    const counted = this.#blocks[this.field(first, Piece.Block)];
    const {block} = counted;
    let rows = 0;
    for (let row = first; row < end; row++) rows += this.field(row, Piece.Rows);
    const headersEnd = this.field(end - 1, Piece.HeaderOffset) + this.field(end - 1, Piece.HeaderSize);
    const body = {
      block: bytes === block.byteLength ? block.share() : block.slice(this.field(first, Piece.Offset), bytes),
      headers: this.#headers.subarray(this.field(first, Piece.HeaderOffset), headersEnd),
      tables: end - first,
      rows,
    };
    return {body, letGo: counted.hold()};
  }

  /** Drops the pieces from row `first` up to `end`, and returns the bytes of those that were still there. */
  drop(first: number, end: number): number {
    const before = this.liveBytes;
    for (let row = first; row < end; row++) {
      if (!this.#isDropped[row]) this.#countBuffered(row, -1);
      this.#dropRow(row);
    }
    if (this.isEmpty) this.#setOverhead(0);
    return before - this.liveBytes;
  }

  /** The pieces that are left are on disk now. */
  evict(): void {
    this.#countSpilled();
    this.drop(0, this.rows);
    // The index is old enough by now to wait for a full collection. Moved to a new object, it goes with the next minor one.
    const buffer = this.#index.buffer as ArrayBuffer;
    if (buffer.byteLength >= LARGE_INDEX_BYTES) structuredClone(buffer, {transfer: [buffer]});
  }

  /** Calls `use` with a run of the pieces that are left, in host memory. Readers may take them meanwhile. */
  async withHostRun<T>(use: (run: Run) => Promise<T>): Promise<T> {
    const isWhole = this.#livePieces === this.rows && !this.device;
    const {run, letGo} = isWhole ? this.#share() : this.#snapshot();
    let {blocks} = run;
    try {
      if (!this.device) return await use(run);
      const packed = await packTightly(run, undefined);
      blocks = packed.blocks;
      return await use(packed);
    } finally {
      for (const block of blocks) block.release();
      letGo();
    }
  }

  /** Copies the pieces that are left into one block in the same memory, and gives up the old ones. */
  compact(): Promise<void> {
    return this.#moveTo(this.device, (bytes) => countBytes(this.owner, bytes));
  }

  /** Moves the pieces that are left to the host, where `countParked` counts them in place of the budget. */
  park(countParked: (bytes: number) => void): Promise<void> {
    return this.#moveTo(undefined, countParked);
  }

  async #moveTo(device: Device | undefined, count: (bytes: number) => void): Promise<void> {
    const snapshot = this.#snapshot();
    const run = await packTightly(snapshot.run, device).finally(snapshot.letGo);
    if (this.isEmpty) return run.blocks[0].release();
    if (device !== this.device) {
      this.#countSpilled();
      for (let row = 0; row < this.rows; row++) if (!this.#isDropped[row]) this.#countBuffered(row, -1);
      this.#isParked = true;
    }
    const wasDropped = this.#isDropped;
    for (const block of this.#blocks) block.dropPieces(block.pieces);
    this.#adopt(run, count);
    snapshot.rows.forEach((oldRow, row) => wasDropped[oldRow] && this.#dropRow(row));
  }

  /** The run as it is, without a copy of its index. */
  #share(): {run: Run; letGo: LetGo} {
    const holds = this.#blocks.map((block) => block.hold());
    const blocks = this.#blocks.map(({block}) => block.share());
    return {
      run: {shape: this.shape, blocks, index: this.#index, headers: this.#headers},
      letGo: () => holds.forEach((letGo) => letGo()),
    };
  }

  /** The pieces that are left, as a run with a block for each span. `rows` are their rows in this one. */
  #snapshot(): {run: Run; rows: number[]; letGo: LetGo} {
    const spans = this.spans(0, this.rows);
    const lent = spans.map((span) => this.lend(span));
    const index = new Float64Array(this.#livePieces * PIECE_WORDS);
    const rows: number[] = [];
    let headerOffset = 0;
    spans.forEach(({first, end}, block) => {
      index.set(this.#index.subarray(first * PIECE_WORDS, end * PIECE_WORDS), rows.length * PIECE_WORDS);
      for (let row = first; row < end; row++) {
        const at = (rows.push(row) - 1) * PIECE_WORDS;
        index[at + Piece.Block] = block;
        index[at + Piece.Offset] -= this.field(first, Piece.Offset);
        index[at + Piece.HeaderOffset] = headerOffset;
        headerOffset += index[at + Piece.HeaderSize];
      }
    });
    const headers = new Uint8Array(Buffer.concat(lent.map(({body}) => body.headers)));
    return {
      run: {shape: this.shape, blocks: lent.map(({body}) => body.block), index, headers},
      rows,
      letGo: () => lent.forEach(({letGo}) => letGo()),
    };
  }

  #adopt({blocks, index, headers}: Run, count: (bytes: number) => void): void {
    [this.#index, this.#headers] = [index, headers];
    this.#isDropped = new Uint8Array(this.rows);
    this.#blocks = blocks.map((block) => new CountedBlock(block, count));
    this.#livePieces = this.rows;
    this.liveBytes = 0;
    for (let row = 0; row < this.rows; row++) {
      this.#blocks[this.field(row, Piece.Block)].pieces++;
      this.liveBytes += this.field(row, Piece.Size);
    }
    const overhead = RUN_OVERHEAD + index.byteLength + headers.length;
    this.#setOverhead(0);
    this.#countOverhead = this.#isParked ? count : (bytes) => this.owner.account.adjust(bytes);
    this.#setOverhead(overhead);
  }

  #setOverhead(bytes: number): void {
    const change = bytes - this.#overhead;
    this.#overhead = bytes;
    if (change !== 0) this.#countOverhead(change);
  }

  #dropRow(row: number): void {
    if (this.#isDropped[row]) return;
    this.#isDropped[row] = 1;
    this.#livePieces--;
    this.liveBytes -= this.field(row, Piece.Size);
    this.#blocks[this.field(row, Piece.Block)].dropPieces(1);
  }

  #countBuffered(row: number, sign: 1 | -1): void {
    if (!this.#isParked)
      this.owner.partitions?.buffer(this.field(row, Piece.Partition), sign * this.field(row, Piece.Size));
  }

  /** Once only, when the pieces leave the memory that they were written in. */
  #countSpilled(): void {
    if (this.#isParked) return;
    const {partitions} = this.owner;
    for (let row = 0; partitions && row < this.rows; row++)
      if (!this.#isDropped[row]) partitions.spill(this.field(row, Piece.Partition), this.field(row, Piece.Size));
    this.owner.spilled(this.liveBytes);
  }
}

/** Trades `run`, whose pieces fill its blocks, for one with a single block on `device` or the host. */
async function packTightly(run: Run, device: Device | undefined): Promise<Run> {
  const block = await Block.concat(run.blocks, device);
  const {index} = run;
  for (let at = 0, offset = 0; at < index.length; at += PIECE_WORDS) {
    index[at + Piece.Block] = 0;
    index[at + Piece.Offset] = offset;
    offset += index[at + Piece.Size];
  }
  return {...run, blocks: [block]};
}
