import {setImmediate} from 'node:timers/promises';
import {CompressionType} from 'apache-arrow';
import type * as Lz4 from 'lz4-napi';
import type {ZSTDDecoder} from 'zstddec';
import {ExchangeError, failure} from '../../errors.js';
import {addon} from '../../native/addon.js';
import {requireInPackage} from '../../util/package.js';
import {bytesOf} from '../../util/sizes.js';
import {corrupt} from './source.js';

interface Codec {
  /** No valid input expands by more, so a larger declared size is damage, and is never allocated. */
  maxRatio: number;
  maxBytes: number;
  decode(bytes: Uint8Array, size: number): Promise<Uint8Array>;
}

const SIZE_BYTES = 8;

let zstd: Promise<ZSTDDecoder> | undefined;

// Loaded on first use, which most programs never reach.
const CODECS: Partial<Record<CompressionType, Codec>> = {
  [CompressionType.LZ4_FRAME]: {
    maxRatio: 256,
    maxBytes: 2 ** 32,
    async decode(bytes) {
      const {decompressFrame} = requireInPackage('lz4-napi') as typeof Lz4;
      // It reads on another thread, and the caller may transfer or shrink the bytes meanwhile.
      const hold = addon().holdMemory(bytes);
      if (!hold) return decompressFrame(new Uint8Array(bytes));
      try {
        return await decompressFrame(bytes);
      } finally {
        addon().releaseMemory(hold);
      }
    },
  },
  [CompressionType.ZSTD]: {
    maxRatio: 32_768,
    // Input and output must both fit in WebAssembly's memory.
    maxBytes: 2 ** 30 - 2 ** 20,
    async decode(bytes, size) {
      zstd ??= import('zstddec').then(async ({ZSTDDecoder}) => {
        const decoder = new ZSTDDecoder();
        await decoder.init();
        return decoder;
      });
      // This one runs on the event loop, so others get a turn between buffers.
      await setImmediate();
      return (await zstd).decode(bytes, size);
    },
  },
};

function codecFor(compression: CompressionType): Codec {
  const codec = CODECS[compression];
  if (!codec) throw failure('UNSUPPORTED', `the Arrow IPC data uses an unknown compression (${compression})`);
  return codec;
}

/** A buffer of a compressed body starts with its true size, or -1 if it was left as it is, which gives undefined. */
export function expandedSize(compression: CompressionType, buffer: Uint8Array): number | undefined {
  if (buffer.length === 0) return 0;
  const codec = codecFor(compression);
  if (buffer.length < SIZE_BYTES) throw corrupt('has a compressed buffer without a length');
  const size = Number(bytesOf(buffer).readBigInt64LE(0));
  if (size === -1) return undefined;
  if (size < 0 || size > (buffer.length - SIZE_BYTES) * codec.maxRatio)
    throw corrupt('has a compressed buffer of an impossible length');
  if (size > codec.maxBytes) {
    throw failure('LIMIT_EXCEEDED', `a compressed buffer of ${size} bytes is too large; write smaller batches`);
  }
  return size;
}

export async function decompress(compression: CompressionType, buffer: Uint8Array): Promise<Uint8Array> {
  const size = expandedSize(compression, buffer);
  const bytes = buffer.subarray(SIZE_BYTES);
  if (size === undefined) return bytes;
  if (size === 0) return bytes.subarray(0, 0);
  const codec = codecFor(compression);
  const decoded = await codec.decode(bytes, size).catch((cause: unknown) => {
    throw cause instanceof ExchangeError ? cause : corrupt('has a buffer that cannot be decompressed', cause);
  });
  if (decoded.length !== size) throw corrupt('has a buffer that does not decompress to its declared length');
  return decoded;
}
