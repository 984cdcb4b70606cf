import {DataType, Dictionary, Int32} from 'apache-arrow';
import {callNative} from '../native/addon.js';
import {Rule} from '../native/types.js';
import {combine} from '../table/combine.js';
import {pack, toJob} from '../table/kernel.js';
import {fieldsOf} from '../table/own-types.js';
import {movePacked, type Packed, releaseAll} from '../table/packed.js';
import {Shape} from '../table/shape.js';
import {packedSlice, type Slice} from '../table/slice.js';
import {MiB, sum} from '../util/sizes.js';
import {Scheme} from './partitioning.js';
import {rangeOf} from './range.js';
import {bindOrder, type Order} from './sort-keys.js';

/** A partition's size is then off by about 3%. */
const SAMPLES_PER_PARTITION = 1024;
const MAX_SAMPLES = 262_144;
const MAX_SAMPLE_BYTES = 16 * MiB;
const MAX_PIECES = 64;
const GOLDEN = (Math.sqrt(5) - 1) / 2;

export function sampleSizeFor(partitions: number): number {
  return Math.min(partitions * SAMPLES_PER_PARTITION, MAX_SAMPLES);
}

/** Picks a row from each stretch of 1 / rate rows, at places that keep step with no pattern in the data. */
class Picker {
  #stretch = 0;
  /** Where that stretch starts, from the next table's first row. */
  #start = 0;

  pick(rows: number, rate: number): Uint32Array {
    const picks: number[] = [];
    for (let at; (at = this.#start + ((this.#stretch * GOLDEN) % 1) / rate) < rows; this.#start += 1 / rate) {
      picks.push(Math.max(at, 0));
      this.#stretch++;
    }
    this.#start -= rows;
    return Uint32Array.from(picks);
  }
}

/** An even sample of the keys of rows, however many are still to come. It is kept on the host. */
export class Sampler {
  rows = 0;
  /** The share of the rows that are in the sample. */
  rate = 1;
  readonly #picker = new Picker();
  readonly #pieces: Packed[] = [];

  constructor(
    private readonly order: Order,
    private readonly size: number,
  ) {}

  get tables(): readonly Packed[] {
    return this.#pieces;
  }

  async add(slice: Slice): Promise<void> {
    const columns = [...new Set(bindOrder(this.order, slice.shape).map(({column}) => column))];
    this.rows += slice.rows;
    const bytes = sum(this.#pieces, ({block}) => block.byteLength);
    if (this.rows * this.rate > 2 * this.size) await this.thinTo(this.size / this.rows);
    else if (bytes > MAX_SAMPLE_BYTES) await this.thinTo(this.rate / 2);
    else if (this.#pieces.length > MAX_PIECES) await this.thinTo(this.rate);

    const picks = this.#picker.pick(slice.rows, this.rate);
    if (picks.length === 0) return;
    const shape = withWideIndices(Shape.ofFields(columns.map((column) => fieldsOf(slice.shape.schema)[column])));
    const keys = {...slice, shape, columns: slice.columns && {...slice.columns, order: columns}};
    this.#keep(await take(keys, picks));
  }

  /** `rate` is at most the present one. */
  async thinTo(rate: number): Promise<void> {
    if (this.#pieces.length > 0) {
      const all = await combine(this.#pieces.map(packedSlice));
      this.clear();
      const picks = new Picker().pick(all.rows, rate / this.rate);
      this.#keep(await take(packedSlice(all), picks).finally(() => all.block.release()));
    }
    this.rate = rate;
  }

  clear(): void {
    releaseAll(this.#pieces.splice(0));
  }

  /** Exposed, so that those which come after a sort has failed are collected. */
  #keep(pieces: readonly Packed[]): void {
    for (const piece of pieces) piece.block.expose();
    this.#pieces.push(...pieces);
  }
}

/** Ranges that each hold an equal share of `sample`. A key that is too common for one is spread over several. */
export async function rangesFrom(sample: Slice, order: Order, count: number): Promise<Scheme> {
  if (sample.rows === 0 || count === 1)
    return new Scheme(count, 'range', 'rows', () => ({rule: Rule.Single, seed: 0, keys: []}));
  const options = {order: bindOrder(order, sample.shape)};
  const held = (await pack(sample.shape, [sample], options)).pieces;
  try {
    const sorted = await combine(held.map(packedSlice));
    held.push(sorted);
    const job = toJob(sorted.shape, [packedSlice(sorted)], options);
    const places = Array.from({length: count - 1}, (_, i) => ((i + 1) * sorted.rows) / count);
    const ties = Uint32Array.from(places, (place) => {
      const [first, equal] = callNative((native) => native.findEqualRows(job, Math.floor(place)));
      return ((place - first) / equal) * 2 ** 32;
    });
    const boundaries = await take(packedSlice(sorted), Uint32Array.from(places));
    held.push(...boundaries);
    const ranges = rangeOf(order, boundaries.map(packedSlice));
    return new Scheme(count, 'range', 'rows', (shape) => ({...ranges.placement(shape), ties}));
  } finally {
    releaseAll(held);
  }
}

/** Samples are pooled, and so have more distinct values than any one table. */
function withWideIndices(shape: Shape): Shape {
  if (!shape.hasDictionary) return shape;
  return shape.retyped((_, type) =>
    DataType.isDictionary(type)
      ? new Dictionary(type.dictionary as DataType, new Int32(), type.id, type.isOrdered)
      : undefined,
  );
}

/** The picked rows, on the host. */
async function take(slice: Slice, picks: Uint32Array): Promise<Packed[]> {
  if (picks.length === 0) return [];
  const {pieces} = await pack(slice.shape, [slice], {picks});
  // A device makes only one.
  return slice.device ? [await movePacked(pieces[0], undefined)] : pieces;
}
