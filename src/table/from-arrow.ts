import {type Data, type DataType, Field, type RecordBatch, type Schema} from 'apache-arrow';
import {failure} from '../errors.js';
import {Kind} from '../native/types.js';
import {type Column, paddedWithNulls} from './columns.js';
import {DictionaryChunks} from './dictionary-chunks.js';
import {isUnion, type LayoutNode, typeName} from './layout.js';
import {isLost, lostBytes} from './lost-bytes.js';
import {type AnyField, fieldsOf} from './own-types.js';
import {Shape} from './shape.js';
import {borrowedSlice, schemaSlice, type Slice} from './slice.js';

const NONE: readonly never[] = [];

/** Reads only properties, so the batch may come from any copy of apache-arrow. For `trims`, see `SliceOptions`. */
export function sliceOfBatch(batch: RecordBatch, schema: Schema, trims: boolean): Slice {
  const shape = Shape.ofFields(fieldsAsHeld(batch, fieldsOf(schema)), schema.metadata);
  // An empty Table's batch has Vectors where its Data should be.
  if (batch.numRows === 0 && batch.data.children.some((child) => 'data' in child)) return schemaSlice(shape);
  const table = toColumn(shape.root, batch.data, trims);
  table.nullCount = 0;
  return borrowedSlice(shape, table);
}

/** apache-arrow lets a chunk's type differ from its field's, and the chunk's is the one that describes the bytes. */
function fieldsAsHeld({data}: RecordBatch, fields: readonly AnyField[]): readonly AnyField[] {
  const typeAt = (i: number): DataType => (data.children[i] as Data | undefined)?.type ?? fields[i].type;
  if (fields.every(({type}, i) => typeAt(i) === type)) return fields;
  return fields.map(({name, nullable, metadata}, i) => new Field(name, typeAt(i), nullable, metadata));
}

/** A sliced Data has already cut all its buffers but the bitmaps, the characters and a list's child. */
function toColumn(node: LayoutNode, data: Data, trims: boolean): Column {
  if (hasLostNulls(data)) throw lostBytes(node.name);
  const column: Column = {
    length: data.length,
    nullCount: isUnion(node) ? 0 : data.nullCount,
    bitOffset: data.offset,
    validity: data.nullBitmap,
    slots: data.values as ArrayBufferView | undefined,
    data: NONE,
    children: NONE,
  };
  const offsets = data.valueOffsets as ArrayBufferView | undefined;
  switch (node.kind) {
    case Kind.Dictionary: {
      const chunks = new DictionaryChunks(data.dictionary?.data ?? NONE, (chunk: Data) =>
        toChild(node.children[0], chunk, trims),
      );
      return chunks.attachTo(column, node, trims);
    }
    case Kind.Bytes:
      column.data = [column.slots];
      column.slots = offsets;
      break;
    case Kind.View:
      column.data = data.variadicBuffers;
      break;
    case Kind.List:
      column.slots = offsets;
      break;
    case Kind.DenseUnion:
    case Kind.SparseUnion:
      column.slots = data.typeIds as ArrayBufferView | undefined;
      column.data = [offsets];
      break;
    default:
  }
  if (node.children.length === 0) return column;
  column.children = node.children.map((child, i) => toChild(child, data.children.at(i), trims));
  // The builder of a sparse union ends each child at the last row that selects it.
  if (node.kind === Kind.SparseUnion) {
    column.children = column.children.map((child, i) => paddedWithNulls(node.children[i], child, column.length));
  }
  return column;
}

/** The kernel refuses any other buffer that has become too short. But apache-arrow counts no nulls in an empty bitmap. */
function hasLostNulls(data: Data): boolean {
  const {nullBitmap, length, _nullCount: counted} = data as unknown as Record<string, unknown>;
  if (counted !== -1 || length === 0 || !(nullBitmap instanceof Uint8Array) || nullBitmap.length > 0) return false;
  // A view that follows its buffer's size shows no sign of having been longer.
  return isLost(nullBitmap) || (nullBitmap.buffer as {resizable?: boolean}).resizable === true;
}

function toChild(node: LayoutNode, data: Data | undefined, trims: boolean): Column {
  if (!data) throw failure('CORRUPT_DATA', `${node.name} has no data`);
  const type = data.type;
  if (
    type !== node.type &&
    (type.typeId !== node.type.typeId || (node.kind === Kind.Fixed && typeName(type) !== typeName(node.type)))
  ) {
    throw failure('SCHEMA_MISMATCH', `${node.name} is declared as ${typeName(node.type)}, but holds ${typeName(type)}`);
  }
  return toColumn(node, data, trims);
}
