import {DataType} from 'apache-arrow';
import {failure} from '../../errors.js';
import {Kind} from '../../native/types.js';
import type {Column} from '../columns.js';
import {DictionaryChunks} from '../dictionary-chunks.js';
import {isUnion, type LayoutNode} from '../layout.js';
import {fieldsOf} from '../own-types.js';
import {borrowedSlice, schemaSlice, type Slice, subSlice} from '../slice.js';
import {decompress} from './codecs.js';
import {type BatchMessage, type IpcContents, openIpc} from './messages.js';
import {type ByteSource, bytesSource, corrupt, requireWithin, unlessLost} from './source.js';

/**
 * The rows from `start` to `end` of an IPC stream or file, as at least one slice. Bodies outside them are not read.
 * For `trims`, see `SliceOptions`.
 * apache-arrow's own reader is not used: it accepts cut-off and big-endian data, and may hang on damage.
 */
export async function* readIpc(
  source: ByteSource,
  start = 0,
  end = Infinity,
  trims = false,
): AsyncGenerator<Slice, void> {
  const contents = await openIpc(source);
  const assembler = new Assembler(contents, trims);
  let row = 0;
  let empty = true;
  for await (const message of contents.messages()) {
    if (message.dictionary) {
      assembler.addDictionary(message.dictionary, message, await readBuffers(source, message));
      continue;
    }
    const [first, last] = [Math.max(start - row, 0), Math.min(end - row, message.rows)];
    row += message.rows;
    if (first >= last && !(message.rows === 0 && empty)) continue;
    const slice = borrowedSlice(contents.shape, assembler.table(message, await readBuffers(source, message)));
    yield message.rows === 0 ? slice : subSlice(slice, first, last);
    empty = false;
  }
  if (empty) yield schemaSlice(contents.shape);
}

/** `readIpc()` for a caller's bytes, which may be taken away during any wait. */
export async function* readIpcBytes(bytes: Uint8Array, trims = false): AsyncGenerator<Slice, void> {
  const source = bytesSource(bytes);
  try {
    yield* readIpc(source, 0, Infinity, trims);
  } catch (error) {
    throw unlessLost(error, bytes, source.size);
  }
}

async function readBuffers(source: ByteSource, {body, buffers, compression}: BatchMessage): Promise<Uint8Array[]> {
  const bytes = await source.read(body.offset, body.size);
  const result: Uint8Array[] = [];
  for (const {offset, size} of buffers) {
    if (size !== 0) requireWithin(bytesSource(bytes), offset, size);
    const buffer = bytes.subarray(offset, offset + size);
    result.push(compression === undefined ? buffer : await decompress(compression, buffer));
  }
  return result;
}

/** Deals a message's nodes and buffers out to columns, and keeps the dictionaries that are in force. */
class Assembler {
  readonly #root: LayoutNode;
  readonly #idOfNode = new Map<LayoutNode, number>();
  readonly #dictionaries = new Map<number, DictionaryChunks<Column>>();

  constructor(
    {shape, original}: IpcContents,
    private readonly trims: boolean,
  ) {
    this.#root = shape.root;
    const visit = (node: LayoutNode, type: DataType): void => {
      if (DataType.isDictionary(type)) {
        this.#idOfNode.set(node, type.id);
        visit(node.children[0], type.dictionary as DataType);
      } else {
        node.children.forEach((child, i) => visit(child, fieldsOf(type)[i].type));
      }
    };
    fieldsOf(original).forEach((field, i) => visit(shape.root.children[i], field.type));
  }

  addDictionary({id, isDelta}: {id: number; isDelta: boolean}, message: BatchMessage, buffers: Uint8Array[]): void {
    const [owner] = [...this.#idOfNode].find(([, candidate]) => candidate === id) ?? [];
    if (!owner) throw corrupt('has a dictionary that no field uses');
    const [chunk] = this.#columns(owner.children, message, buffers);
    const earlier = isDelta ? this.#dictionaries.get(id) : undefined;
    if (earlier) earlier.add(chunk);
    else this.#dictionaries.set(id, new DictionaryChunks([chunk], (column) => column));
  }

  table(message: BatchMessage, buffers: Uint8Array[]): Column {
    const children = this.#columns(this.#root.children, message, buffers);
    return {
      length: message.rows,
      nullCount: 0,
      bitOffset: 0,
      validity: undefined,
      slots: undefined,
      data: [],
      children,
    };
  }

  #columns(nodes: readonly LayoutNode[], message: BatchMessage, buffers: Uint8Array[]): Column[] {
    const nextNode = dealer(message.nodes);
    const nextBuffer = dealer(buffers);
    const nextCount = dealer(message.variadicCounts);

    const read = (node: LayoutNode): Column => {
      const {kind} = node;
      const {length, nullCount} = nextNode();
      if (nullCount < 0) throw corrupt(`has a negative null count for ${node.name}`);
      const hasValidity = isUnion(node) ? message.unionsHaveValidity : kind !== Kind.Null;
      const validity = hasValidity ? nextBuffer() : undefined;
      if (isUnion(node) && hasValidity && nullCount > 0) {
        throw failure(
          'UNSUPPORTED',
          `${node.name} is a union with nulls of its own, which Arrow dropped in version 1.0`,
        );
      }
      const slots = kind === Kind.Null || kind === Kind.Struct || kind === Kind.FixedList ? undefined : nextBuffer();
      const data: Uint8Array[] = [];
      const parts = kind === Kind.View ? nextCount() : Number(kind === Kind.Bytes || kind === Kind.DenseUnion);
      while (data.length < parts) data.push(nextBuffer());
      const id = this.#idOfNode.get(node);
      const children = id === undefined ? node.children.map(read) : [];
      const column = {length, nullCount: isUnion(node) ? 0 : nullCount, bitOffset: 0, validity, slots, data, children};
      // A column of nothing but nulls may come before its dictionary.
      return (id === undefined ? undefined : this.#dictionaries.get(id))?.attachTo(column, node, this.trims) ?? column;
    };
    const columns = nodes.map(read);
    if (columns.some(({length}) => length !== message.rows)) throw corrupt('has columns of different lengths');
    return columns;
  }
}

function dealer<T>(items: readonly T[]): () => T {
  let next = 0;
  return () => {
    if (next === items.length) throw corrupt('has a batch that does not match its schema');
    return items[next++];
  };
}
