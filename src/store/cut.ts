// Cuts the next pieces of a bucket into the makings of one body, from runs in memory or on disk.
import {awaitNative} from '../native/addon.js';
import type {Device} from '../native/device.js';
import {PART_SIZE, PART_WORDS, type SpilledPieces} from '../table/body.js';
import {Piece} from '../table/run.js';
import type {MemoryRun, Span} from './memory-run.js';
import {pieceAt, positionOf, runAt} from './position.js';
import type {Bucket, RunLog} from './run-log.js';
import type {SpillFile} from './spill-file.js';
import type {SpilledRun} from './spilled-runs.js';

/** The pieces of a bucket from where the last cut ended, up to the position `end`. */
export interface Cut {
  end: number;
  bytes: number;
  pieces: number;
  origin: Device | undefined;
  device: Device | undefined;
  /** Those of its pieces that were on disk already. */
  spilled?: SpilledPieces;
}

/** A cut has one piece, if there is one, whatever its limits. */
export interface CutLimits {
  /** The most bytes, and pieces, that the reader would like in a body. */
  bytes(device: Device | undefined): number;
  readonly pieces: number;
  /** The size up to which pieces are copied together. */
  bodyBytes(device: Device | undefined): number;
}

/** Offers keep the places of their spilled pieces, so these are few enough for a stream's offers to take 100 KiB. */
const MAX_SPILLED_PIECES = 128;
const MAX_RUNS_IN_QUERY = 256;

/** The spans of `bucket` that are in memory, from position `start` up to `end`. */
export function* spansBetween(
  log: RunLog,
  bucket: Bucket,
  start: number,
  end: number,
): Generator<{number: number; run: MemoryRun; span: Span}, void> {
  for (let number = Math.max(runAt(start), log.spillMark - 1); number <= runAt(end - 1); number++) {
    const run = log.inMemory(number);
    if (!run) continue;
    const [first, last] = [start, end].map((position) => run.findEntry(bucket.number, pieceAt(position, number)));
    for (const span of run.spans(first, last)) yield {number, run, span};
  }
}

/**
 * A span that is large enough to be worth a body goes alone, since that needs no copy. Smaller ones share a body, and are
 * added to `cut` if that is given.
 */
export function cutInMemory(log: RunLog, bucket: Bucket, start: number, limits: CutLimits, cut?: Cut): Cut | undefined {
  for (const {number, run, span} of spansBetween(log, bucket, start, bucket.end)) {
    const {origin, device} = run;
    const bodyBytes = limits.bodyBytes(device);
    const isLarge = span.bytes >= bodyBytes / 4;
    if (cut && (isLarge || origin !== cut.origin || device !== cut.device)) break;
    cut ??= {end: start, bytes: 0, pieces: 0, origin, device};
    // A span that is too large is cut into equal parts, so that no scrap of it is left over.
    const parts = Math.ceil(span.bytes / limits.bytes(device));
    const maxBytes = Math.min(limits.bytes(device), isLarge ? Infinity : bodyBytes);
    for (let entry = span.first; entry < span.end; entry++) {
      const size = run.field(entry, Piece.Size);
      const isFull = cut.bytes + size > maxBytes || (parts > 1 && cut.bytes >= span.bytes / parts);
      if (cut.pieces > 0 && (isFull || cut.pieces >= limits.pieces)) return cut;
      cut.end = positionOf(number, run.field(entry, Piece.Number) + 1);
      cut.bytes += size;
      cut.pieces++;
    }
    if (isLarge) break;
  }
  return cut;
}

/** Gives nothing if the bucket has no run on disk from `start` on. The cut may turn out to have no pieces. */
export function cutOnDisk(log: RunLog, bucket: Bucket, start: number, limits: CutLimits): Promise<Cut> | undefined {
  const first = log.onDisk.between(bucket.number, start, bucket.end, 1).at(0);
  return (
    first && extend(log, bucket, {end: start, bytes: 0, pieces: 0, origin: first.origin, device: undefined}, limits)
  );
}

/** Adds pieces from disk and then from memory. It looks again after each query, since runs may be spilled meanwhile. */
async function extend(log: RunLog, bucket: Bucket, cut: Cut, limits: CutLimits): Promise<Cut> {
  const maxBytes = Math.min(limits.bytes(undefined), limits.bodyBytes(undefined));
  const maxPieces = Math.min(limits.pieces, MAX_SPILLED_PIECES);
  for (;;) {
    const runs = log.onDisk.between(bucket.number, cut.end, bucket.end, MAX_RUNS_IN_QUERY);
    if (runs.length === 0) return (cut.pieces > 0 && cutInMemory(log, bucket, cut.end, limits, cut)) || cut;
    const change = runs.findIndex(({origin}) => origin !== cut.origin);
    if (change === 0) return cut;
    if (change > 0) runs.length = change;
    const room = {start: cut.end, maxBytes: maxBytes - cut.bytes, maxPieces: maxPieces - cut.pieces};
    const more = await findSpilled(log, bucket, runs, room);
    // A query finds one piece whatever its limits.
    if (cut.pieces > 0 && more.bytes > room.maxBytes) return cut;
    const spilled = new Float64Array((cut.pieces + more.pieces) * PART_WORDS);
    spilled.set(cut.spilled ?? []);
    spilled.set(more.spilled as SpilledPieces, cut.pieces * PART_WORDS);
    cut = {...more, bytes: cut.bytes + more.bytes, pieces: cut.pieces + more.pieces, spilled};
    if (runAt(cut.end) <= runs[runs.length - 1].number || cut.bytes >= maxBytes || cut.pieces >= maxPieces) return cut;
  }
}

/** Looks the pieces up in the indexes of `runs`, which are on disk with them. */
export async function findSpilled(
  log: RunLog,
  bucket: Bucket,
  runs: readonly SpilledRun[],
  {start, maxBytes, maxPieces}: {start: number; maxBytes: number; maxPieces: number},
): Promise<Cut> {
  const [{number: firstNumber, origin}] = runs;
  const places = new Float64Array(runs.length * 3);
  runs.forEach(({descriptor, offset, pieces}, i) => {
    places[3 * i] = descriptor;
    places[3 * i + 1] = offset;
    places[3 * i + 2] = pieces;
  });
  const first = pieceAt(start, firstNumber);
  const query = {runs: places, buckets: log.buckets.length, bucket: bucket.number, first, maxBytes, maxPieces};
  const words = await withFilesOf(runs, () => awaitNative((native) => native.findSpilled(query)));
  const [finished, nextPiece] = words;
  const end =
    finished < runs.length ? positionOf(runs[finished].number, nextPiece) : positionOf(runs[finished - 1].number + 1);
  const spilled = words.subarray(2);
  let bytes = 0;
  for (let at = PART_SIZE; at < spilled.length; at += PART_WORDS) bytes += spilled[at];
  return {end, bytes, pieces: spilled.length / PART_WORDS, origin, device: undefined, spilled};
}

/** Keeps the files of `runs` open while `read` uses their descriptors, even if the runs are dropped meanwhile. */
export async function withFilesOf<T>(runs: readonly SpilledRun[], read: () => Promise<T>): Promise<T> {
  const files = new Set<SpillFile>();
  for (const {file} of runs) files.add(file);
  for (const file of files) file.hold();
  try {
    return await read();
  } catch (error) {
    throw runs[0].file.unreadable(error);
  } finally {
    for (const file of files) file.letGo();
  }
}
