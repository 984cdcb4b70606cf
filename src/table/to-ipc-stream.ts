import {Readable} from 'node:stream';
import {requireOneOf} from '../util/arguments.js';
import {warnOfUnknown} from '../util/options.js';
import {pinned, slicesOf, type Tables} from './inputs.js';
import {FileWriter, type IpcWriter, StreamWriter} from './ipc/writers.js';
import {Pins} from './pins.js';
import {Shape} from './shape.js';

/** The rows of `input` as the bytes of an Arrow IPC stream (the default) or file, with the first table's schema. */
export function toIPCStream(input: Tables, options: {format?: 'stream' | 'file'} = {}): Readable {
  warnOfUnknown('toIPCStream()', options, {format: true});
  const format = requireOneOf('format', options.format ?? 'stream', ['stream', 'file']);
  const pins = new Pins();
  const chunks = encode(pinned(input, pins), format === 'file' ? FileWriter : StreamWriter);
  // The stream may never be read.
  pins.leaveToCollector();
  return Readable.from(chunks, {objectMode: false}).once('close', () => pins.release());
}

async function* encode(input: Tables, Writer: new (shape: Shape) => IpcWriter): AsyncGenerator<Uint8Array> {
  let writer: IpcWriter | undefined;
  try {
    for await (const slice of slicesOf(input)) {
      if (!writer) yield* (writer = new Writer(slice.shape)).start();
      yield* await writer.add(slice);
    }
    if (!writer) yield* (writer = new Writer(Shape.ofFields([]))).start();
    yield* await writer.finish();
  } finally {
    writer?.release();
  }
}
