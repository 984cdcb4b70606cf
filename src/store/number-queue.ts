// What a store knows of each table waits here, outside V8's heap. Objects that wait that long are freed only by a full
// collection, and V8 lets several times their size pile up in between.

const CELL_WORDS = 16;
/** A cell's last word is the address of the next cell. */
const LINK = CELL_WORDS - 1;
const PAGE_WORDS = 4096;
const NOWHERE = -1;

/** The memory that many queues share. It keeps the most that they have needed at once. */
export class Cells {
  readonly #pages: Float64Array[] = [];
  #free = NOWHERE;
  #fresh = 0;

  get(address: number): number {
    return this.#pages[Math.floor(address / PAGE_WORDS)][address % PAGE_WORDS];
  }

  set(address: number, value: number): void {
    this.#pages[Math.floor(address / PAGE_WORDS)][address % PAGE_WORDS] = value;
  }

  /** The address of the word that follows `address` in its queue. */
  after(address: number): number {
    return (address + 1) % CELL_WORDS === LINK ? this.get(address + 1) | 0 : address + 1;
  }

  take(): number {
    const cell = this.#free;
    if (cell !== NOWHERE) {
      this.#free = this.get(cell + LINK) | 0;
      return cell;
    }
    if (this.#fresh % PAGE_WORDS === 0) this.#pages.push(new Float64Array(PAGE_WORDS));
    return (this.#fresh += CELL_WORDS) - CELL_WORDS;
  }

  /** Takes back the cell that `address` is in. */
  giveBack(address: number): void {
    const cell = address - (address % CELL_WORDS);
    this.set(cell + LINK, this.#free);
    this.#free = cell;
  }
}

/** Numbers, first in and first out. It must be emptied before it is forgotten. */
export class NumberQueue {
  length = 0;
  #first = NOWHERE;
  #last = NOWHERE;

  constructor(private readonly cells: Cells) {}

  push(values: Iterable<number>): void {
    const {cells} = this;
    for (const value of values) {
      if (this.length++ === 0) this.#first = this.#last = cells.take();
      else if (++this.#last % CELL_WORDS === LINK) cells.set(this.#last, (this.#last = cells.take()));
      cells.set(this.#last, value);
    }
  }

  /** The queue must not be empty. */
  shift(): number {
    const {cells} = this;
    const address = this.#first;
    const value = cells.get(address);
    this.#first = cells.after(address);
    if (--this.length === 0 || (address + 1) % CELL_WORDS === LINK) cells.giveBack(address);
    return value;
  }

  /** The first `count`, which stay in the queue. */
  peek(count = this.length): number[] {
    const values = [];
    for (let address = this.#first; values.length < count; address = this.cells.after(address))
      values.push(this.cells.get(address));
    return values;
  }

  drop(count = this.length): void {
    for (let left = count; left > 0; left--) this.shift();
  }
}
