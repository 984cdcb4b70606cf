import {requireAmount} from '../util/arguments.js';
import type {Device} from './device.js';

/**
 * A bound on the bytes that are held, in all kinds of memory together. A GPU needs larger batches than the host, so
 * against a default its bytes count for less. Against a limit that the user gave, every byte counts in full.
 */
export class MemoryLimit {
  constructor(
    readonly bytes: number,
    private readonly isDefault: boolean,
  ) {}

  /** From the option called `name`. */
  static of(name: string, given: number | undefined, usual: number): MemoryLimit {
    // Shares of an infinite limit could not be subtracted from it.
    const bytes = Math.min(requireAmount(name, given ?? usual, 1), Number.MAX_SAFE_INTEGER);
    return new MemoryLimit(bytes, (given ?? undefined) === undefined);
  }

  /** What a byte on `device`, or on the host, counts for. */
  weightOf(device: Device | undefined): number {
    return device && this.isDefault ? 1 / device.scale : 1;
  }

  /** The bytes that fit, if all are on `device` or the host. */
  on(device: Device | undefined): number {
    return this.bytes / this.weightOf(device);
  }

  part(share: number): MemoryLimit {
    return new MemoryLimit(Math.ceil(this.bytes * share), this.isDefault);
  }
}
