/**
 * How long gathered rows wait for more while a reader has nothing, in milliseconds: for a pause in the writes, and in
 * all. Each piece that they would make adds a little, since each costs its reader a table however few rows it has.
 */
const PAUSE = {least: 2, perPiece: 0.02, most: 50};
const TOTAL = {least: 8, perPiece: 0.15, most: 500};

export interface LingerHost {
  /** How many pieces the gathered rows would make. */
  pieces(): number;
  hasWaitingReader(): boolean;
  flush(): void;
}

/** Flushes gathered rows that a reader is waiting for, once the writes pause or the rows have waited long enough. */
export class Linger {
  #timer: NodeJS.Timeout | undefined;
  #hasGrown = false;
  #waited = 0;

  constructor(private readonly host: LingerHost) {}

  /** Rows have been gathered. */
  noteRows(): void {
    this.#hasGrown = this.#timer !== undefined;
    this.start();
  }

  /** A reader may be waiting. */
  start(): void {
    if (this.#timer || this.host.pieces() === 0) return;
    const pause = this.#timeOf(PAUSE);
    this.#timer = setTimeout(() => this.#expire(pause), pause).unref();
  }

  /** The gathered rows have gone. */
  reset(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#hasGrown = false;
    this.#waited = 0;
  }

  #expire(pause: number): void {
    const mayWait = this.#hasGrown && (this.#waited += pause) < this.#timeOf(TOTAL);
    this.#timer = undefined;
    this.#hasGrown = false;
    if (!this.host.hasWaitingReader()) return;
    if (mayWait) this.start();
    else this.host.flush();
  }

  #timeOf({least, perPiece, most}: typeof PAUSE): number {
    return Math.floor(Math.min(least + this.host.pieces() * perPiece, most));
  }
}
