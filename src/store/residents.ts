import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import {NODE_WORDS, type Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {costOf, deviceOf, type Entry, numberOf, residentCost} from './entry.js';
import {NumberQueue} from './number-queue.js';
import type {Shelf} from './shelf.js';

/** The tables of a log that are in memory, from number `first` up to `end`. Each is only numbers until it is asked for. */
export class Residents {
  first = 0;
  end = 0;
  shape: Shape | undefined;
  /** The oldest ones. */
  #entries: Map<number, Entry> | undefined;
  readonly #rest: NumberQueue;
  #costOfRest = 0;

  constructor(private readonly shelf: Shelf) {
    this.#rest = new NumberQueue(shelf.cells);
  }

  get #firstOfRest(): number {
    return this.first + (this.#entries?.size ?? 0);
  }

  /** Takes over `table`, whose block has not been exposed. */
  push({shape, header, partition, block}: Packed, origin: Device | undefined): void {
    this.shape = shape;
    this.#rest.push([block.id, block.byteLength, numberOf(block.device), numberOf(origin), partition]);
    this.#rest.push(header);
    this.#costOfRest += residentCost(shape, block.byteLength);
    this.end++;
    this.shelf.account(shape, partition, block.byteLength, 1);
  }

  /** Always the same object for one table. */
  at(number: number): Entry | undefined {
    if (number < this.first || number >= this.end) return undefined;
    const entries = (this.#entries ??= new Map<number, Entry>());
    while (this.#firstOfRest <= number) entries.set(this.#firstOfRest, this.#nextEntry());
    return entries.get(number);
  }

  /** Removes the oldest, whose body is then the caller's to evict or hand over. */
  shift(): Entry {
    const entry = this.#entries?.get(this.first) ?? this.#nextEntry();
    this.#entries?.delete(this.first);
    if (this.#entries?.size === 0) this.#entries = undefined;
    this.first++;
    return entry;
  }

  /** What spilling those before `end` would give back. It is the end of all, or of ones that have been asked for. */
  costBefore(end: number): number {
    let cost = end === this.end ? this.#costOfRest : 0;
    for (const [number, entry] of this.#entries ?? []) {
      if (number >= end) break;
      cost += costOf(entry);
    }
    return cost;
  }

  #nextEntry(): Entry {
    const [rest, shape] = [this.#rest, this.shape as Shape];
    const block = new Block(rest.shift(), rest.shift(), deviceOf(rest.shift()));
    const [origin, partition, bytes] = [deviceOf(rest.shift()), rest.shift(), block.byteLength];
    const header = new Float64Array(shape.nodes.length * NODE_WORDS);
    for (let i = 0; i < header.length; i++) header[i] = rest.shift();
    this.#costOfRest -= residentCost(shape, bytes);
    return {shape, header, rows: header[0], partition, bytes, origin, place: this.shelf.hold(block, shape, partition)};
  }
}
