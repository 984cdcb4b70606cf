// Arrow's C structs, written and read word by word as another library would.
import {cuda, testAddon} from './device.js';
import {exportDeviceArray, importDeviceArray} from 'gpu-exchange/c-data';

export const peer = testAddon('c_peer');
export const [CPU, CUDA, PINNED, MANAGED] = [1, 2, 3, 13];

const producers = [];
peer.onRelease((privateData) => producers[Number(privateData)].heard());

export const newStructs = () => [128, 72].map((size) => Buffer.alloc(size, 0xee));
export const wordsAt = (address, count) => [...new BigInt64Array(new Uint8Array(peer.peek(address, count * 8)).buffer)];

/** A pair of structs from descriptions: a DeviceColumn, and an object with the fields of an ArrowSchema. */
export class Producer {
  /** Calls of a release callback, a child's included. */
  releases = 0;
  onRelease = () => {};
  #id = producers.push(this) - 1;
  #held = [];

  constructor(column, schema, {deviceType = CUDA, deviceId = 0, event} = {}) {
    const place = [deviceId, deviceType, event === undefined ? 0 : this.#words([event]), 0, 0, 0];
    this.structs = [this.#words([...this.#array(column), ...place]), this.#words(this.#schema(schema))];
  }

  get isMoved() {
    return wordsAt(this.structs[0], 9)[8] === 0n && wordsAt(this.structs[1], 8)[7] === 0n;
  }

  heard() {
    this.releases++;
    this.onRelease();
  }

  #bytes(bytes) {
    this.#held.push(bytes);
    return cuda.addressOf(bytes);
  }

  #words(words) {
    return this.#bytes(new Uint8Array(BigInt64Array.from(words, BigInt).buffer));
  }

  #family({children = [], dictionary}, wordsOf) {
    const addressOf = (child) => (child ? this.#words(wordsOf(child)) : 0);
    return [this.#words(children.map(addressOf)), addressOf(dictionary)];
  }

  #array(column) {
    const {length, nullCount, offset = 0, buffers, children = []} = column;
    const pointers = this.#words(buffers.map((buffer) => buffer?.ptr ?? 0));
    const family = this.#family(column, (child) => this.#array(child));
    return [
      length,
      nullCount,
      offset,
      buffers.length,
      children.length,
      pointers,
      ...family,
      peer.arrayCallback,
      this.#id,
    ];
  }

  #schema(schema) {
    const {format, name = '', metadata, flags = 2, children = []} = schema;
    const texts = [format, name].map((text) => this.#bytes(Buffer.from(`${text}\0`)));
    const family = this.#family(schema, (child) => this.#schema(child));
    const encoded = metadata?.length ? this.#bytes(metadata) : 0;
    return [...texts, encoded, flags, children.length, ...family, peer.schemaCallback, this.#id];
  }
}

/** The ArrowArray at `address`. */
export function readArray(address) {
  const words = wordsAt(address, 10);
  const [length, nullCount, offset, bufferCount, childCount] = words.map(Number);
  const children = childCount > 0 ? wordsAt(words[6], childCount).map(readArray) : [];
  return {address, length, nullCount, offset, buffers: wordsAt(words[5], bufferCount), children};
}

/** Trades `table` for an import of its export. */
export async function thereAndBack(table) {
  const structs = newStructs();
  await exportDeviceArray(table, ...structs);
  table.dispose();
  return importDeviceArray(...structs);
}
