import {asExchangeError, type ExchangeError} from '../errors.js';
import type {ArenaHandle} from '../native/types.js';
import {maxTablesFor} from '../stream/limits.js';
import type {Offer, TakenBody} from '../stream/offer.js';
import type {RoomOn} from '../stream/room.js';
import {type Body, gatherBody, PART_WORDS, type SpilledPieces} from '../table/body.js';
import {overheadBytes} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {sum} from '../util/sizes.js';
import {type Cut, cutInMemory, type CutLimits, cutOnDisk, findSpilled, spansBetween, withFilesOf} from './cut.js';
import {countBytes} from './owner.js';
import {runAt} from './position.js';
import type {Bucket, CursorState, RunLog} from './run-log.js';
import {PATIENCE} from './spiller.js';
import type {Transit} from './transit.js';

/** Whom a cursor reads for. */
export interface CursorHost {
  readonly transit: Transit;
  /** Who the bodies go to. */
  readonly peer: string;
  /** Where that peer can read a body in place. */
  readonly arena?: ArenaHandle;
  /** The most that a body of several tables may cost its reader. With 0, each piece is a body. */
  readonly room: RoomOn;
  /** What the pieces' partition is called, if not what their headers say. */
  readonly partition?: number;
  /** `next()` has something again, after a look at the disk. */
  ready(): void;
  failed(error: ExchangeError): void;
}

/** One reader's place in a log. It offers pieces ahead of taking them, and only taking them ties up their memory. */
export class Cursor implements CursorState {
  position: number;
  /** Whether it has a reader. */
  isPresent = true;
  /** Where the next offer starts. */
  #offered: number;
  #bytesOffered = 0;
  #bytesTaken = 0;
  #fromDisk: Cut | 'reading' | undefined;
  #idleTime = 0;
  #isClosed = false;

  /** The bucket must have dropped no piece. */
  constructor(
    private readonly log: RunLog,
    private readonly bucket: Bucket,
    private readonly host: CursorHost,
  ) {
    this.position = this.#offered = bucket.floor;
    bucket.cursors = [...bucket.cursors, this];
  }

  /** A reader that has stopped counts as moving again only once it has taken all that was spilled. */
  get isMoving(): boolean {
    return this.isPresent && this.#idleTime < PATIENCE && runAt(this.position) >= this.log.spillMark;
  }

  /** Whether `next()` has offered every piece so far. */
  get isAtEnd(): boolean {
    return this.#offered >= this.bucket.end;
  }

  /** The bytes that it has yet to take. */
  get backlog(): number {
    return this.bucket.bytes - this.#bytesTaken;
  }

  /** Whether the pieces that have not been offered would fill a good part of a body. */
  get hasEnoughForBody(): boolean {
    const {transit, room} = this.host;
    return this.bucket.bytes - this.#bytesOffered >= Math.min(transit.bodyBytes(undefined), room(undefined)) / 2;
  }

  /** The next pieces, if they are known now. Offers must not be taken after `close()`. */
  next(): Offer | undefined {
    if (this.#isClosed || this.#fromDisk === 'reading' || this.isAtEnd) return undefined;
    const cut = this.#fromDisk ?? this.#cut();
    if (!cut) return undefined;
    this.#fromDisk = undefined;
    this.#offered = cut.end;
    this.#bytesOffered += cut.bytes;
    const {bytes, pieces: tables, origin, device} = cut;
    const take = (retry?: () => void): TakenBody | undefined => this.#take(cut, retry);
    return {bytes, tables, origin, device, isInMemory: !cut.spilled, partition: this.host.partition, take};
  }

  skip(end: number, position: number): void {
    if (this.position >= end) this.position = position;
    if (this.#offered >= end) this.#offered = position;
  }

  noteWait(time: number): void {
    if (this.position < this.bucket.end) this.#idleTime += time;
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.bucket.cursors = this.bucket.cursors.filter((cursor) => cursor !== this);
    this.log.trim(this.bucket);
  }

  get #shape(): Shape {
    return this.log.shape as Shape;
  }

  #cut(): Cut | undefined {
    const {log, bucket} = this;
    const {room, transit} = this.host;
    // Headers may have a quarter of the reader's room.
    const limits: CutLimits = {
      bytes: (device) => Math.max(Math.floor(room(device) * 0.75), 1),
      pieces: Math.min(Math.floor(room(undefined) / 4 / overheadBytes(this.#shape)), maxTablesFor(this.#shape)),
      bodyBytes: (device) => transit.bodyBytes(device),
    };
    const reading = cutOnDisk(log, bucket, this.#offered, limits);
    if (!reading) return cutInMemory(log, bucket, this.#offered, limits);
    this.#fromDisk = 'reading';
    reading.then(
      (cut) => {
        this.#fromDisk = cut.pieces > 0 ? cut : undefined;
        if (cut.pieces === 0) this.#offered = cut.end;
        if (!this.#isClosed) this.host.ready();
      },
      (error: unknown) => (this.#isClosed ? undefined : this.host.failed(asExchangeError(error))),
    );
    return undefined;
  }

  #take(cut: Cut, retry: (() => void) | undefined): TakenBody | undefined {
    const {log, bucket} = this;
    const spans = [...spansBetween(log, bucket, this.position, cut.end)];
    const piecesOnDisk = cut.pieces - sum(spans, ({span}) => span.end - span.first);
    if (spans.length === 1 && piecesOnDisk === 0) {
      const {body, letGo} = spans[0].run.bodyOf(spans[0].span);
      this.#pass(cut);
      return {body, done: letGo};
    }

    const leaveTransit = this.host.transit.admit(this.host.peer, cut.bytes, retry);
    if (!leaveTransit) return undefined;
    const done = (): void => {
      countBytes(log.owner, -cut.bytes);
      leaveTransit();
    };
    const inMemory = spans.map(({run, span}) => {
      const {body, letGo} = run.bodyOf(span);
      // The copy is counted in place of what it is made from.
      letGo();
      return body;
    });
    let body: Body | Promise<Body>;
    try {
      body =
        piecesOnDisk > 0 ? this.#load(cut, piecesOnDisk, inMemory) : gatherBody(this.#shape, inMemory, this.host.arena);
    } catch (error) {
      leaveTransit();
      throw error;
    }
    const isLastReader = bucket.expected === 0 && bucket.cursors.length === 1;
    this.#pass(cut);
    countBytes(log.owner, cut.bytes);
    if (!isLastReader) return {body, done};
    return {body: body instanceof Promise ? body.then(this.#countJoins) : this.#countJoins(body), done};
  }

  /** Takes over `inMemory`. The first `pieces` of the cut are on disk, and may have gone there after it was made. */
  #load(cut: Cut, pieces: number, inMemory: Body[]): Promise<Body> {
    const {log, bucket, position: start} = this;
    const runs = log.onDisk.between(bucket.number, start, cut.end);
    const find = async (): Promise<SpilledPieces> => {
      if (cut.spilled?.length === pieces * PART_WORDS) return cut.spilled;
      try {
        const found = await findSpilled(log, bucket, runs, {start, maxBytes: cut.bytes, maxPieces: pieces});
        return found.spilled as SpilledPieces;
      } catch (error) {
        for (const {block} of inMemory) block.release();
        throw error;
      }
    };
    return withFilesOf(runs, async () => gatherBody(this.#shape, [await find(), ...inMemory], this.host.arena));
  }

  #pass({end, bytes}: Cut): void {
    this.position = end;
    this.#bytesTaken += bytes;
    this.#idleTime = 0;
    this.log.trim(this.bucket);
  }

  readonly #countJoins = (body: Body): Body => {
    const {savings = []} = body;
    for (let at = 0; at < savings.length; at += 3)
      this.log.owner.joined?.(this.host.partition ?? savings[at], savings[at + 1], savings[at + 2]);
    return body;
  };
}
