// What both ends of a stream of tables hold each other to. docs/wire-format.md repeats the numbers.
import {overheadBytes} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {KiB, MiB} from '../util/sizes.js';

/** The most bodies that may wait for credit. */
export const MAX_OFFERS = 16;

/** A body up to this size, with its metadata, may travel inside its message. */
export const MAX_INLINE_BYTES = 32 * KiB;

/** The credit that a sender starts with: so many bytes may have been sent inline, and not yet been granted. */
export const INLINE_CREDIT = 128 * KiB;

/** The largest body that a reader allocates: the most that an ArrayBuffer holds on Node 20. */
export const MAX_BODY_BYTES = 2 ** 32;

/** For one message of a call, and for all those of a body together. */
export const MAX_APP_METADATA_BYTES = 4 * MiB;

/** Fewer of a wide shape, so that a body's headers stay within a megabyte once they are decoded. */
export function maxTablesFor(shape: Shape): number {
  return Math.max(Math.floor(MiB / overheadBytes(shape)), 1);
}

/** What a body takes from its reader's budget. */
export function costOfBody(shape: Shape, bytes: number, tables: number): number {
  return bytes + tables * overheadBytes(shape);
}
