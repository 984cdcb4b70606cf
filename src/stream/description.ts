import {failure} from '../errors.js';
import {type Message, protocolError} from '../transport/message.js';
import {sum} from '../util/sizes.js';
import {MAX_APP_METADATA_BYTES, MAX_BODY_BYTES} from './limits.js';

/** What a reader must know of a body to give credit for it. */
export interface BodySize {
  readonly bytes: number;
  readonly tables: number;
  readonly metadataBytes: number;
}

/** What a `body` message says. Its headers have yet to be checked against the bytes. */
export interface Description {
  readonly headers: Uint8Array;
  readonly tables: number;
  readonly rows: number;
  readonly partition: number | undefined;
  readonly appMetadata: readonly (Uint8Array | undefined)[] | undefined;
  readonly metadataBytes: number;
  /** The bytes, if they came in the message. */
  readonly inline: Uint8Array | undefined;
}

export function readOffer(message: Message): BodySize {
  const bytes = message.count('bytes');
  if (bytes > MAX_BODY_BYTES) throw failure('LIMIT_EXCEEDED', `a table of ${bytes} bytes is too large to receive`);
  const metadataBytes = message.has('metadataBytes') ? message.count('metadataBytes') : 0;
  if (metadataBytes > MAX_APP_METADATA_BYTES) throw protocolError('appMetadata is too large');
  return {bytes, tables: message.count('tables'), metadataBytes};
}

/** The payload has the headers, then each table's appMetadata, and then any inline bytes. */
export function readDescription(message: Message): Description {
  const {payload} = message;
  const tables = message.count('tables');
  const inlineBytes = message.has('inline') ? message.count('inline') : undefined;
  // A size is one more than the length, so that 0 can stand for none.
  const sizes = message.has('metadataSizes') ? message.counts('metadataSizes') : undefined;
  const metadataBytes = sum(sizes ?? [], (size) => Math.max(size - 1, 0));
  let at = payload.length - metadataBytes - (inlineBytes ?? 0);
  if (at <= 0 || (sizes && sizes.length !== tables)) throw protocolError("a body's parts do not match its message");
  return {
    headers: payload.subarray(0, at),
    tables,
    rows: message.count('rows'),
    partition: message.has('partition') ? message.count('partition') : undefined,
    appMetadata: sizes?.map((size) => (size > 0 ? new Uint8Array(payload.subarray(at, (at += size - 1))) : undefined)),
    metadataBytes,
    inline: inlineBytes === undefined ? undefined : payload.subarray(at),
  };
}
