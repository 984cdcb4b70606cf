import Queue from 'yocto-queue';
import {asExchangeError, type ExchangeError, failure} from '../errors.js';
import {callNative} from '../native/addon.js';
import type {Block, Memory} from '../native/block.js';
import type {Device} from '../native/device.js';
import {conformance} from '../table/conformance.js';
import {packTogether} from '../table/kernel.js';
import {NO_PARTITION, NODE_WORDS, overheadBytes, type Packed} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {conform, packedSlice, schemaSlice} from '../table/slice.js';
import type {LinkStream} from '../transport/link-stream.js';
import {type Message, protocolError, unexpected} from '../transport/message.js';
import {bytesOf} from '../util/sizes.js';
import {canGoDirect, IncomingBodies} from './bodies.js';
import type {Credit, Supplier} from './credit.js';
import type {Arrival, Lane} from './inbox.js';
import {MAX_ANNOUNCED, MAX_APP_METADATA_BYTES} from './sender.js';
import type {Meter} from './stats.js';

/** The largest body that a reader allocates: the most that an ArrayBuffer holds on Node 20. */
const MAX_BODY_BYTES = 2 ** 32;

export interface ReceiverEvents {
  /** For a call's messages. */
  readonly isUnpartitioned?: boolean;
  /** May throw, to refuse a source that places its rows differently from the others. */
  accepted(partitioning: string): void;
  /** The shape in a schema message. May throw. */
  decode(message: Buffer): Shape;
  /** The shape that tables of `sent` are converted to. May throw. */
  shapeFor(sent: Shape): Shape;
  /** Where a table that was sent from `memory` should arrive: on a device, or else on the host. */
  placeFor(memory: Memory): Device | undefined;
  /** Every table is in the lane; whatever happens to the producer now no longer matters. */
  completed(): void;
  failed(error: ExchangeError): void;
}

interface Announcement {
  shapes: {sent: Shape; wanted: Shape};
  header: Float64Array;
  bytes: number;
  partition: number;
  memory: Memory;
  /** Whether the producer can send it without the host. */
  direct: boolean;
  appMetadata: Uint8Array | undefined;
  table?: Packed;
}

/** The receiving end of a stream of tables. It fills a lane in order, as it is granted credit. */
export class TableReceiver implements Supplier {
  readonly #announced = new Queue<Announcement>();
  /** Bodies arrive in any order, and wait here for those before them. */
  readonly #granted = new Queue<Announcement>();
  readonly #bodies: IncomingBodies;
  #state: 'opening' | 'receiving' | 'ended' | 'complete' | 'closed' = 'opening';
  #shapes: Announcement['shapes'] | undefined;
  #tables = 0;
  #rows = 0;
  #untaken = 0;

  constructor(
    private readonly stream: LinkStream,
    private readonly lane: Lane,
    private readonly credit: Credit,
    private readonly meter: Meter,
    private readonly events: ReceiverEvents,
    /** Where it hears the producer, and says that it has finished, if the stream carries more than these tables. */
    private readonly port: Pick<LinkStream, 'listen' | 'close'> = stream,
  ) {
    this.#bodies = new IncomingBodies(stream);
    port.listen({
      message: (message) => this.#onMessage(message),
      closed: (error) => {
        if (this.#state !== 'complete') this.#fail(error ?? protocolError('the stream closed before its end'));
      },
    });
  }

  get nextCost(): number | undefined {
    const next = this.#announced.peek();
    return next && costOf(next);
  }

  get isAwaited(): boolean {
    return this.#granted.size === 0 && this.lane.isAwaited;
  }

  grant(): void {
    const seq = this.#tables - this.#announced.size;
    const announcement = this.#announced.dequeue();
    if (!announcement) return;
    this.#granted.enqueue(announcement);
    this.meter.buffer(announcement.bytes);
    this.#receive(announcement, seq).catch((error: unknown) => this.#fail(asExchangeError(error)));
  }

  /** Tells the producer why, and takes no more credit. What was granted stays reserved until `refund()`. */
  close(reason: ExchangeError): void {
    this.#state = 'closed';
    this.port.close(reason);
    this.#announced.clear();
  }

  /** After `close()`: drops whatever has not reached the lane. */
  refund(): void {
    for (const announcement of this.#granted.drain()) {
      announcement.table?.block.release();
      this.#free(announcement);
    }
  }

  #free(announcement: Announcement): void {
    this.meter.buffer(-announcement.bytes);
    this.credit.refund(costOf(announcement));
  }

  #onMessage(message: Message): void {
    if (message.type === 'accept' && this.#state === 'opening') {
      this.#state = 'receiving';
      this.events.accepted(message.printable('partitioning'));
    } else if (this.#state !== 'receiving') {
      throw unexpected(message);
    } else if (message.type === 'schema' && !this.#shapes) {
      const sent = this.events.decode(message.payload);
      this.#shapes = {sent, wanted: this.events.shapeFor(sent)};
    } else if (message.type === 'table' && this.#shapes) {
      this.#onTable(message, this.#shapes);
    } else if (message.type === 'end') {
      this.#onEnd(message.count('tables'), message.count('rows'));
    } else {
      throw unexpected(message);
    }
  }

  #onTable(message: Message, shapes: Announcement['shapes']): void {
    const seq = message.count('seq');
    if (seq !== this.#tables)
      throw failure('CORRUPT_DATA', `table ${seq} was announced where table ${this.#tables} was due`);
    const bytes = message.count('bytes');
    if (bytes > MAX_BODY_BYTES) throw failure('LIMIT_EXCEEDED', `a table of ${bytes} bytes is too large to receive`);
    const header = new Float64Array(shapes.sent.nodes.length * NODE_WORDS);
    const metadataBytes = message.has('appMetadata') ? message.count('appMetadata') : undefined;
    if (metadataBytes && metadataBytes > MAX_APP_METADATA_BYTES) throw protocolError('appMetadata is too large');
    if (message.payload.length !== header.byteLength + (metadataBytes ?? 0))
      throw protocolError("a table's header does not match its schema");
    if (this.#announced.size >= MAX_ANNOUNCED) throw protocolError('too many tables were announced');
    message.payload.copy(bytesOf(header));

    const partition = message.count('partition');
    const memory = message.has('device') ? 'device' : 'host';
    this.#announced.enqueue({
      shapes,
      header,
      bytes,
      partition: this.events.isUnpartitioned ? NO_PARTITION : partition,
      memory,
      direct: message.has('direct'),
      appMetadata:
        metadataBytes === undefined ? undefined : new Uint8Array(message.payload.subarray(header.byteLength)),
    });
    this.#tables++;
    this.#rows += header[0];
    this.credit.request(this);
  }

  #onEnd(tables: number, rows: number): void {
    if (tables !== this.#tables || rows !== this.#rows) {
      const counts = `${rows} rows in ${tables} tables were sent, but ${this.#rows} in ${this.#tables} arrived`;
      throw failure('CORRUPT_DATA', `rows were lost on the way: ${counts}`);
    }
    if (tables === 0 && this.#shapes) conform(schemaSlice(this.#shapes.sent), this.#shapes.wanted);
    this.#state = 'ended';
    this.#advance();
  }

  async #receive(announcement: Announcement, seq: number): Promise<void> {
    const {bytes} = announcement;
    const device = this.events.placeFor(announcement.memory);
    const direct = announcement.direct && canGoDirect(this.stream, device, bytes);
    const credit = (): void => this.stream.send({type: 'credit', seq, direct: direct || undefined});
    const block = await this.#bodies.receive(bytes, device, direct, credit);
    // Without a block the stream is closing, and its listener hears why.
    if (!block) return;
    const table = asSent(announcement, block) ?? (await converted(announcement, block));
    if (this.#state === 'closed') return table.block.release();
    announcement.table = table;
    this.#advance();
  }

  #advance(): void {
    for (let next; (next = this.#granted.peek())?.table;) {
      this.#granted.dequeue();
      this.#untaken++;
      this.meter.countTable(next.table);
      this.lane.put(this.#toArrival(next, next.table));
    }
    if (this.#state === 'ended' && this.#granted.size + this.#announced.size === 0) {
      this.#state = 'complete';
      this.events.completed();
    }
    // The producer counts a partition as delivered only once its reader has taken all of it.
    if (this.#state === 'complete' && this.#untaken === 0) this.port.close();
  }

  #toArrival(announcement: Announcement, table: Packed): Arrival {
    const gone = (): void => {
      this.#free(announcement);
      if (--this.#untaken === 0 && this.#state === 'complete') this.port.close();
      if (this.isAwaited) this.credit.request(this);
    };
    const {appMetadata} = announcement;
    return {table: appMetadata ? {...table, appMetadata} : table, gone};
  }

  #fail(error: ExchangeError): void {
    if (this.#state === 'closed') return;
    this.close(error);
    this.events.failed(error);
    this.refund();
  }
}

function costOf({bytes, shapes, appMetadata}: Announcement): number {
  return bytes + overheadBytes(shapes.sent) + (appMetadata?.length ?? 0);
}

/** Checks the header against the body. Gives the table, unless its source's encodings differ from the stream's. */
function asSent({shapes: {sent, wanted}, header, partition}: Announcement, block: Block): Packed | undefined {
  try {
    callNative((native) => native.checkHeader(sent.layout, header, block.id));
  } catch (error) {
    block.release();
    throw error;
  }
  const isIdentical = sent === wanted || conformance(wanted, sent).identical;
  return isIdentical ? {shape: wanted, header, block, rows: header[0], partition} : undefined;
}

async function converted({shapes: {sent, wanted}, header, partition}: Announcement, block: Block): Promise<Packed> {
  try {
    const slice = conform(packedSlice({shape: sent, header, block, rows: header[0], partition}), wanted);
    return {...(await packTogether(wanted, [slice])), partition};
  } finally {
    block.release();
  }
}
