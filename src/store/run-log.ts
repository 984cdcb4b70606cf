import type {Device} from '../native/device.js';
import {Piece, type Run} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {MemoryRun} from './memory-run.js';
import type {Owner} from './owner.js';
import {pieceAt, positionOf, runAt} from './position.js';
import type {SpillSpace} from './spill-space.js';
import {SpilledRuns} from './spilled-runs.js';

/** What a log knows of a cursor. */
export interface CursorState {
  /** Every piece of its bucket before this position has been taken. */
  readonly position: number;
  /** Whether its reader is there and keeps taking pieces, so that what it has yet to take should stay in memory. */
  readonly isMoving: boolean;
  /** The next piece of its bucket, after all those before `end`, is at `position`. */
  skip(end: number, position: number): void;
  /** A write has waited for `time`. */
  noteWait(time: number): void;
}

const NO_CURSORS: readonly CursorState[] = [];

/** The pieces that one reader gets, or under a broadcast, every reader. */
export class Bucket {
  /** The pieces that are kept lie from `floor` up to `end`. */
  floor = 0;
  end = 0;
  /** Of all the pieces so far. */
  bytes = 0;
  /** How many cursors may yet come, and start from the first piece. */
  expected = 0;
  cursors = NO_CURSORS;

  constructor(readonly number: number) {}

  get isEmpty(): boolean {
    return this.floor >= this.end;
  }
}

/**
 * An output's runs in order, numbered from 0. A piece is kept until every cursor of its bucket has passed it, and no more
 * are expected. The oldest runs may be on disk, and the rest are in memory.
 */
export class RunLog {
  readonly buckets: readonly Bucket[];
  shape: Shape | undefined;
  /** No run from this one on has been spilled, or is being. */
  spillMark = 0;
  readonly onDisk: SpilledRuns;
  /** In the order of their numbers. A run leaves with its last piece. */
  readonly #inMemory = new Map<number, MemoryRun>();
  #end = 0;

  /** `onChange` hears when it may have more, or less, to spill. */
  constructor(
    readonly owner: Owner,
    buckets: number,
    private readonly onChange: (log: RunLog) => void,
  ) {
    this.buckets = Array.from({length: buckets}, (_, number) => new Bucket(number));
    this.onDisk = new SpilledRuns(buckets);
  }

  get hasRunsInMemory(): boolean {
    return this.#inMemory.size > 0;
  }

  /** The run that `spillOldest()` would write. */
  get oldestInMemory(): MemoryRun | undefined {
    return this.#inMemory.values().next().value;
  }

  /** Whether some of its runs have been moved from a device to the host. */
  get hasParkedRuns(): boolean {
    return [...this.#inMemory.values()].some(({isParked}) => isParked);
  }

  inMemory(number: number): MemoryRun | undefined {
    return this.#inMemory.get(number);
  }

  /** Takes over `made`, and returns the buckets that have new pieces. */
  append(made: Run, origin: Device | undefined = made.blocks.at(0)?.device): Bucket[] {
    if (made.index.length === 0) return [];
    const number = this.#end++;
    const run = new MemoryRun(made, this.buckets.length, this.owner, origin);
    this.shape = made.shape;
    this.#inMemory.set(number, run);
    const grown: Bucket[] = [];
    for (let entry = 0; entry < run.entries; entry++) {
      const bucket = this.buckets[run.bucketOf(entry)];
      const [position, bytes] = [positionOf(number, entry), run.field(entry, Piece.Size)];
      if (bucket !== grown.at(-1)) {
        for (const cursor of bucket.cursors) cursor.skip(bucket.end, position);
        if (bucket.isEmpty) bucket.floor = position;
        grown.push(bucket);
      }
      bucket.end = position + 1;
      bucket.bytes += bytes;
      this.owner.partitions?.count(run.field(entry, Piece.Partition), run.field(entry, Piece.Rows), 1, bytes);
    }
    for (const bucket of grown) if (bucket.expected === 0 && bucket.cursors.length === 0) this.trim(bucket);
    this.onChange(this);
    return grown;
  }

  /** Keeps every piece of `bucket` for a cursor that may come, until `stopExpecting()`. None may have been dropped yet. */
  expect(bucket: Bucket): void {
    bucket.expected++;
  }

  stopExpecting(bucket: Bucket): void {
    bucket.expected--;
    this.trim(bucket);
  }

  /** Drops the pieces that no cursor of `bucket` needs any more. To be called when one has moved, or closed. */
  trim(bucket: Bucket): void {
    let floor = bucket.expected > 0 ? bucket.floor : bucket.end;
    for (const {position} of bucket.cursors) floor = Math.min(floor, position);
    if (floor > bucket.floor) this.#raiseFloor(bucket, floor);
    this.onChange(this);
  }

  noteWait(time: number): void {
    for (const {cursors} of this.buckets) for (const cursor of cursors) cursor.noteWait(time);
  }

  /** The runs in memory that only readers who have stopped, or have yet to come, still need; oldest first. */
  *spillable(): Generator<[number, MemoryRun], void> {
    const [oldest = this.#end] = this.#inMemory.keys();
    let end = this.#end;
    for (const bucket of this.buckets) {
      for (const cursor of bucket.cursors)
        if (cursor.position < bucket.end && cursor.isMoving) end = Math.min(end, runAt(cursor.position));
      if (end <= oldest) return;
    }
    for (const entry of this.#inMemory) {
      if (entry[0] >= end) return;
      yield entry;
    }
  }

  /** Writes the oldest run in memory to disk, and returns its bytes. Readers may take its pieces meanwhile. */
  async spillOldest(space: SpillSpace): Promise<number> {
    const [[number, run]] = this.#inMemory;
    const bytes = run.liveBytes;
    const file = space.forWriting(this.owner.files);
    this.spillMark = number + 1;
    try {
      const place = await run.withHostRun((onHost) => file.append(onHost, this.buckets.length));
      if (!this.#inMemory.delete(number)) return bytes;
      const ends = Array.from(run.livePieces(), ([bucket, piece]): [number, number] => [
        bucket,
        positionOf(number, piece + 1),
      ]);
      this.onDisk.add({...place, number, origin: run.origin}, ends);
      run.evict();
      this.onChange(this);
      return bytes;
    } finally {
      file.letGo();
    }
  }

  #raiseFloor(bucket: Bucket, floor: number): void {
    const old = bucket.floor;
    bucket.floor = floor;
    for (let number = Math.max(runAt(old), this.spillMark - 1); number <= runAt(floor - 1); number++) {
      const run = this.#inMemory.get(number);
      if (!run) continue;
      const entryAt = (position: number): number => run.findEntry(bucket.number, pieceAt(position, number));
      run.drop(entryAt(old), entryAt(floor));
      if (run.isEmpty) this.#inMemory.delete(number);
    }
    this.onDisk.dropBefore(bucket.number, floor);
  }
}
