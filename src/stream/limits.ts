// What both ends of a stream of tables hold each other to. docs/wire-format.md repeats the numbers.
import {DataType} from 'apache-arrow';
import {failure} from '../errors.js';
import {fieldsOf} from '../table/own-types.js';
import {overheadBytes} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {MAX_TABLE_BYTES} from '../table/size-limit.js';
import {MAX_MESSAGE_BYTES} from '../transport/framing.js';
import {KiB, MiB, sum} from '../util/sizes.js';

/** The most bodies that may wait for credit. */
export const MAX_OFFERS = 16;

/** A body up to this size, with its metadata, may travel inside its message. */
export const MAX_INLINE_BYTES = 32 * KiB;

/** The credit that a sender starts with: so many bytes may have been sent inline, and not yet been granted. */
export const INLINE_CREDIT = 128 * KiB;

/** The largest body that a reader allocates. */
export const MAX_BODY_BYTES = MAX_TABLE_BYTES;

/** For one message of a call, and for all those of a body together. */
export const MAX_APP_METADATA_BYTES = 4 * MiB;

/** Throws if the names and metadata of `shape` alone are too much for a message, before it is encoded or rows are packed. */
export function requireSendable({schema, nodes}: Shape): void {
  // Untyped programs may have values that are no strings.
  const lengthOf = (metadata: ReadonlyMap<string, string>): number =>
    sum(metadata, ([key, value]) => String(key).length + String(value).length);
  const inFields = sum(nodes, ({type}) =>
    sum(DataType.isDictionary(type) ? [] : fieldsOf(type), ({name, metadata}) => name.length + lengthOf(metadata)),
  );
  if (lengthOf(schema.metadata) + inFields > MAX_MESSAGE_BYTES)
    throw failure('LIMIT_EXCEEDED', `a schema message is larger than ${MAX_MESSAGE_BYTES / MiB} MiB`);
}

/** Fewer of a wide shape, so that a body's headers stay within a megabyte once they are decoded. */
export function maxTablesFor(shape: Shape): number {
  return Math.max(Math.floor(MiB / overheadBytes(shape)), 1);
}

/** What a body takes from its reader's budget. */
export function costOfBody(shape: Shape, bytes: number, tables: number): number {
  return bytes + tables * overheadBytes(shape);
}
