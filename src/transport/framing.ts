import {failure} from '../errors.js';
import {MiB} from '../util/sizes.js';
import {MAX_FRAME_BYTES} from './channel.js';
import {type Fields, Message, protocolError} from './message.js';

// Control messages make one byte stream for each direction, cut into numbered frames because UCX may reorder them.
// A frame is a 6-byte number and the next bytes. A message is two 4-byte lengths, JSON fields and a payload.

const NUMBER_BYTES = 6;
const LENGTHS_BYTES = 8;
export const MAX_MESSAGE_BYTES = 64 * MiB;
/** Parsed JSON takes many times its size. */
const MAX_FIELDS_BYTES = 8 * MiB;
/** Frames that wait for an earlier one; far more than a real transport reorders. */
const MAX_EARLY_FRAMES = 16_384;

/** Messages that are written in one run of JavaScript share frames. */
export class FrameWriter {
  /** The messages so far, up to `#end`. */
  #pending = Buffer.allocUnsafeSlow(MAX_FRAME_BYTES);
  #end = 0;
  #nextFrame = 0;

  constructor(private readonly send: (frame: Buffer) => void) {}

  /** `payload` is copied at once. */
  write(fields: Fields, payload?: Uint8Array): void {
    const json = JSON.stringify(fields);
    const jsonBytes = Buffer.byteLength(json);
    const payloadBytes = payload?.length ?? 0;
    if (jsonBytes + payloadBytes > MAX_MESSAGE_BYTES) {
      throw failure('LIMIT_EXCEEDED', `a ${fields.type} message is larger than ${MAX_MESSAGE_BYTES / MiB} MiB`);
    }
    if (jsonBytes > MAX_FIELDS_BYTES) {
      throw failure('LIMIT_EXCEEDED', `a ${fields.type} message has more than ${MAX_FIELDS_BYTES / MiB} MiB of text`);
    }
    if (this.#end === 0) queueMicrotask(() => this.#flush());
    const start = this.#end + LENGTHS_BYTES;
    const bytes = this.#extendTo(start + jsonBytes + payloadBytes);
    bytes.writeUInt32LE(jsonBytes, start - LENGTHS_BYTES);
    bytes.writeUInt32LE(payloadBytes, start - LENGTHS_BYTES / 2);
    bytes.write(json, start);
    if (payload && payloadBytes > 0) bytes.set(payload, start + jsonBytes);
  }

  #extendTo(end: number): Buffer {
    if (end > this.#pending.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(end, 2 * this.#pending.length));
      this.#pending.copy(larger, 0, 0, this.#end);
      this.#pending = larger;
    }
    this.#end = end;
    return this.#pending;
  }

  #flush(): void {
    const [bytes, end] = [this.#pending, this.#end];
    this.#end = 0;
    if (bytes.length > MAX_FRAME_BYTES) this.#pending = Buffer.allocUnsafeSlow(MAX_FRAME_BYTES);
    for (let at = 0; at < end; at += MAX_FRAME_BYTES - NUMBER_BYTES) {
      const frame = Buffer.allocUnsafe(Math.min(NUMBER_BYTES + end - at, MAX_FRAME_BYTES));
      frame.writeUIntLE(this.#nextFrame++, 0, NUMBER_BYTES);
      bytes.copy(frame, NUMBER_BYTES, at);
      this.send(frame);
    }
  }
}

/** Puts frames back in order and cuts them into messages. Throws CORRUPT_DATA at anything malformed. */
export class FrameReader {
  readonly #early = new Map<number, Buffer>();
  #nextFrame = 0;
  #parts: Buffer[] = [];
  #buffered = 0;
  #needed = LENGTHS_BYTES;

  constructor(private readonly deliver: (message: Message) => void) {}

  /** The number of the frame that later ones are waiting for, if any. */
  get missingFrame(): number | undefined {
    return this.#early.size > 0 ? this.#nextFrame : undefined;
  }

  push(frame: Buffer): void {
    if (frame.length < NUMBER_BYTES || frame.length > MAX_FRAME_BYTES)
      throw protocolError('a frame has an impossible size');
    const number = frame.readUIntLE(0, NUMBER_BYTES);
    // A frame that is delivered twice must not repeat its rows.
    if (number < this.#nextFrame) return;
    if (this.#early.size >= MAX_EARLY_FRAMES) throw protocolError(`frame ${this.#nextFrame} never arrived`);
    this.#early.set(number, frame.subarray(NUMBER_BYTES));
    for (let bytes; (bytes = this.#early.get(this.#nextFrame));) {
      this.#early.delete(this.#nextFrame++);
      this.#parts.push(bytes);
      this.#buffered += bytes.length;
      if (this.#buffered >= this.#needed) this.#cutMessages();
    }
  }

  #cutMessages(): void {
    const bytes = this.#parts.length === 1 ? this.#parts[0] : Buffer.concat(this.#parts);
    let at = 0;
    for (this.#needed = LENGTHS_BYTES; bytes.length - at >= LENGTHS_BYTES; this.#needed = LENGTHS_BYTES) {
      const [jsonBytes, payloadBytes] = [bytes.readUInt32LE(at), bytes.readUInt32LE(at + 4)];
      if (jsonBytes + payloadBytes > MAX_MESSAGE_BYTES || jsonBytes > MAX_FIELDS_BYTES)
        throw protocolError('a message is too large');
      this.#needed = LENGTHS_BYTES + jsonBytes + payloadBytes;
      if (bytes.length - at < this.#needed) break;
      const json = bytes.toString('utf8', at + LENGTHS_BYTES, at + LENGTHS_BYTES + jsonBytes);
      at += this.#needed;
      this.deliver(new Message(json, payloadBytes > 0 ? bytes.subarray(at - payloadBytes, at) : undefined));
    }
    this.#parts = at < bytes.length ? [bytes.subarray(at)] : [];
    this.#buffered = bytes.length - at;
  }
}
