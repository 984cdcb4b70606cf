// The device under test: the emulator, or with TEST_DEVICE=gpu a real GPU. Import this before anything uses the addon.
import {createRequire} from 'node:module';
import {Type, UnionMode} from 'apache-arrow';
import {PackedTable} from 'gpu-exchange';
import {addon, AS_SLICE, MemoryKind} from '../../../dist/internals.js';
import {fromRoot} from './processes.js';

export const isEmulated = process.env.TEST_DEVICE !== 'gpu';
if (isEmulated) await import('../emulator/register.js');

/** Loads one of the addons in test/support/native. */
export const testAddon = (name) =>
  createRequire(import.meta.url)(fromRoot(`build/test/${isEmulated ? 'emulated' : 'gpu'}/${name}.node`));

/** CUDA, as the program that calls the library has it. */
export const cuda = testAddon('caller');

/** How long the work takes that tests put in the library's way. They pass however soon it ends. */
export const SLOW = process.env.TEST_MUTATION ? 1500 : 400;

export const deviceUsage = (device = 0) => addon().poolUsage(MemoryKind.Device, device);
export const pinnedUsage = (device = 0) => addon().poolUsage(MemoryKind.Pinned, device);

export async function onDevice(input, options) {
  const packed = await PackedTable.from(input);
  return packed.toDevice(options).finally(() => packed.dispose());
}

export const onHost = (tables) => Promise.all(tables.map((table) => table.toHost()));

/** A table's header and every byte of its body, padding included. */
export async function contentsOf(table) {
  const {header, block} = (await table.toHost())[AS_SLICE]().packed;
  return {header: Array.from(header), body: Buffer.from(block.lend()).toString('base64')};
}

/** The buffers of an apache-arrow Data, which must not be sliced, in the C Data interface's order. */
function buffersOf(data) {
  const validity = data.nullCount > 0 ? data.nullBitmap : null;
  const {typeId, mode} = data.type;
  if (typeId === Type.Null) return [];
  if (typeId === Type.Union) return mode === UnionMode.Dense ? [data.typeIds, data.valueOffsets] : [data.typeIds];
  if (typeId === Type.Utf8View || typeId === Type.BinaryView) {
    const sizes = BigInt64Array.from(data.variadicBuffers, ({length}) => BigInt(length));
    return [validity, data.values, ...data.variadicBuffers, sizes];
  }
  return [validity, data.valueOffsets, data.values].filter((buffer) => buffer !== undefined);
}

/** Device memory of a caller's own. Each buffer is an allocation of its exact size, so that a checker sees its bounds. */
export class Caller {
  #pointers = [];

  constructor(stream = cuda.createStream(), device = 0) {
    Object.assign(this, {stream, device});
  }

  /** Queues a copy of a typed array on the stream. */
  upload(view) {
    if (!view?.byteLength) return null;
    const ptr = cuda.malloc(view.byteLength);
    this.#pointers.push(ptr);
    cuda.write(ptr, new Uint8Array(view.buffer, view.byteOffset, view.byteLength), this.stream);
    return {ptr, byteLength: view.byteLength};
  }

  column(data) {
    return {
      length: data.length,
      nullCount: data.type.typeId === Type.Union ? 0 : data.nullCount,
      buffers: buffersOf(data).map((buffer) => this.upload(buffer)),
      children: data.children.map((child) => this.column(child)),
      dictionary: data.dictionary && this.column(data.dictionary.data[0]),
    };
  }

  /** A DeviceTable of a batch, or of a Table of one batch. */
  table(input) {
    const {schema, numRows, data} = input.batches?.[0] ?? input;
    const columns = data.children.map((child) => this.column(child));
    return {schema, numRows, columns, device: this.device, stream: this.stream};
  }

  free() {
    for (const ptr of this.#pointers.splice(0)) cuda.free(ptr);
  }
}

/** Rows `start` to `end` of a DeviceTable, by offsets. */
export function sliced(table, start, end) {
  const numRows = end - start;
  const cut = (column) => ({...column, offset: start, length: numRows, nullCount: column.nullCount && -1});
  return {...table, numRows, columns: table.columns.map(cut)};
}

/** The environment that makes two processes of one host take each path. Without `direct`, UCX itself says no. */
export const PATHS = {direct: {}, staged: isEmulated ? {EMULATOR_UCX: 'host'} : {GPU_EXCHANGE_DIRECT: 'off'}};

/** The Int32 values of a borrowed table's first column, as its stream sees them. Call the result to wait for them. */
export function readIdsLater({columns: [{buffers}], numRows, stream}) {
  const read = cuda.readLater(buffers[1].ptr, numRows * 4, stream);
  return () => new Int32Array(Uint8Array.from(read()).buffer);
}

/** Whether `ids` count up from `start`. */
export const countsUp = (ids, start = 0, step = 1) =>
  ids.length > 0 && ids.every((id, row) => id === start + row * step);
