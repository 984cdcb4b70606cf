import {failure} from '../errors.js';
import {type NativePlacement, Rule} from '../native/types.js';
import type {Shape} from '../table/shape.js';
import {invalid, requireInteger} from '../util/arguments.js';

export const MAX_PARTITIONS = 65_536;

export function requireFewPartitions(count: number): void {
  if (count > MAX_PARTITIONS)
    throw failure('LIMIT_EXCEEDED', `${count} partitions are more than the limit of ${MAX_PARTITIONS}`);
}

/** Says which partition each row goes to. Holds no state, so one may serve many outputs. */
export interface Partitioning {
  readonly count: number;
}

/** Whether rows are placed one by one, copied to every partition, or sent as whole tables to any one. */
export type Spread = 'rows' | 'all' | 'any';

type Bind = (shape: Shape) => Omit<NativePlacement, 'partitions'>;

/** What a Partitioning is on the inside. */
export class Scheme implements Partitioning {
  readonly count: number;
  /** Equal for schemes that producers may mix, and readable enough for the error when they do not. */
  readonly signature: string;

  constructor(
    count: number,
    description: string,
    readonly spread: Spread,
    private readonly bind?: Bind,
  ) {
    if (typeof count === 'number') requireFewPartitions(count);
    this.count = requireInteger('the partition count', count, 1);
    this.signature = `${description} into ${count}`;
    Object.freeze(this);
  }

  static of(partitioning: Partitioning): Scheme {
    if (partitioning instanceof Scheme) return partitioning;
    throw invalid('partitioning', "the result of a function such as hash(['key'], 8)", partitioning);
  }

  /** How the kernel places rows of `shape`. Throws if the keys do not suit it. */
  placement(shape: Shape): NativePlacement {
    if (this.bind) return {...this.bind(shape), partitions: this.count};
    return {rule: Rule.Single, partitions: 1, seed: 0, keys: []};
  }
}

/** Deals rows out one by one, carrying on across the writes of an output. */
export function roundRobin(count: number): Partitioning {
  return new Scheme(count, 'round robin', 'rows', () => ({rule: Rule.RoundRobin, seed: 0, keys: []}));
}

/** Gives every row to every partition. The rows are packed and held once. */
export function broadcast(count: number): Partitioning {
  return new Scheme(count, 'broadcast', 'all');
}

/** Gives each table to whichever reader has room. */
export function arbitrary(count: number): Partitioning {
  return new Scheme(count, 'arbitrary', 'any');
}

/** One partition with all the rows. */
export function single(): Partitioning {
  return broadcast(1);
}
