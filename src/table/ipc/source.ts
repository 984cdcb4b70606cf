import {failure} from '../../errors.js';
import {isLost, lostBytes} from '../lost-bytes.js';

/** Bytes that can be read at any position. */
export interface ByteSource {
  readonly size: number;
  read(offset: number, length: number): Uint8Array | Promise<Uint8Array>;
}

export function bytesSource(bytes: Uint8Array): ByteSource {
  return {size: bytes.length, read: (offset, length) => bytes.subarray(offset, offset + length)};
}

/** What reading a caller's `bytes` threw, unless the cause is that they no longer have the `size` that they had. */
export function unlessLost(error: unknown, bytes: Uint8Array, size: number): unknown {
  return bytes.length < size || isLost(bytes) ? lostBytes('the Arrow IPC data', error) : error;
}

export function corrupt(problem: string, cause?: unknown): Error {
  return failure('CORRUPT_DATA', `the Arrow IPC data ${problem}`, {cause});
}

/** Lengths come from the data, so they are checked before they size anything. */
export function requireWithin(source: ByteSource, offset: number, length: number): void {
  if (!(offset >= 0 && length >= 0 && offset + length <= source.size)) throw corrupt('is cut off or damaged');
}

export async function readExactly(source: ByteSource, offset: number, length: number): Promise<Uint8Array> {
  requireWithin(source, offset, length);
  return source.read(offset, length);
}
