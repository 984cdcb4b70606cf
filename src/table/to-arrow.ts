import {Data, DataType, type Dictionary, RecordBatch, Vector} from 'apache-arrow';
import {Kind} from '../native/types.js';
import type {LayoutNode} from './layout.js';
import {nodeHeader, type Packed, type Region} from './packed.js';

type Values = Partial<Data<Dictionary>['buffers']>;

interface ArrayType {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): ArrayBufferView;
  BYTES_PER_ELEMENT: number;
}

/** A batch whose buffers are views of the table's block. */
export function toRecordBatch({shape, header, block}: Packed): RecordBatch {
  const body = block.lend();
  const view = (Type: ArrayType, {offset, size}: Region): ArrayBufferView =>
    new Type(body, offset, Math.floor(size / Type.BYTES_PER_ELEMENT));
  // A view costs as much as the rest of a column, so those without nulls share one.
  const noBitmap = new Uint8Array(body, 0, 0);

  const toData = (node: LayoutNode): Data => {
    const {type, kind} = node;
    const {length, nullCount, validity, slots, data} = nodeHeader(header, node.index);
    const children = node.children.map(toData);
    const Offsets = node.width === 8 ? BigInt64Array : Int32Array;
    // In the order that Data takes them: offsets, values, validity, type codes.
    const buffers: (ArrayBufferView | undefined)[] = [undefined, undefined, noBitmap, undefined];
    if (validity.size > 0) buffers[2] = view(Uint8Array, validity);
    if (kind === Kind.Bytes || kind === Kind.List) buffers[0] = view(Offsets, slots);
    if (kind === Kind.DenseUnion) buffers[0] = view(Int32Array, data);
    if (kind === Kind.Bytes) buffers[1] = view(Uint8Array, data);
    if (kind === Kind.Bits || kind === Kind.Fixed || kind === Kind.View)
      buffers[1] = view(type.ArrayType as ArrayType, slots);
    if (kind === Kind.DenseUnion || kind === Kind.SparseUnion) buffers[3] = view(Int8Array, slots);
    if (DataType.isDictionary(type)) {
      buffers[1] = view(type.indices.ArrayType, slots);
      return new Data(type, 0, length, nullCount, buffers as Values, [], new Vector(children));
    }
    const variadic = kind === Kind.View && data.size > 0 ? [view(Uint8Array, data) as Uint8Array] : [];
    return new Data(type, 0, length, nullCount, buffers as Values, children, undefined, variadic);
  };
  // The constructor would rebuild the schema to even out the columns' lengths, which costs more than all the rest.
  const batch = Object.create(RecordBatch.prototype) as Record<'schema' | 'data' | '_metadata', unknown>;
  batch.schema = shape.schema;
  batch.data = toData(shape.root);
  batch._metadata = new Map();
  return batch as unknown as RecordBatch;
}
