import {DataType, type RecordBatch, type Table, Type} from 'apache-arrow';
import {failure} from '../errors.js';
import {flatten} from '../native/flat-inputs.js';
import {Kind, Meaning, type NativePlacement, Rule} from '../native/types.js';
import {commonShape} from '../table/common-shape.js';
import {slicesInMemory} from '../table/inputs.js';
import {packNow} from '../table/kernel.js';
import {type LayoutNode, typeName} from '../table/layout.js';
import {fieldsOf} from '../table/own-types.js';
import {releaseAll} from '../table/packed.js';
import {conform, packedSlice, type Slice} from '../table/slice.js';
import {invalid} from '../util/arguments.js';
import {sum} from '../util/sizes.js';
import {decoded} from './keys.js';
import {type Partitioning, requireFewPartitions, Scheme} from './partitioning.js';
import {type Order, parseOrder, requireOrdered, type SortKey} from './sort-keys.js';

/**
 * Places rows among sorted `boundaries`, which have a column for each key: n rows make n + 1 partitions, and a key
 * equal to boundary i goes to partition i + 1.
 */
export function range(keys: readonly SortKey[], boundaries: RecordBatch | Table): Partitioning {
  const order = parseOrder(keys);
  const slices = slicesInMemory(boundaries);
  if (!slices || slices.some(({device}) => device)) throw invalid('boundaries', 'a RecordBatch or a Table', boundaries);
  return rangeOf(order, slices);
}

/** @internal */
export function rangeOf(sortKeys: Order, slices: readonly Slice[]): Scheme {
  requireFewPartitions(sum(slices, ({rows}) => rows) + 1);
  const shape = commonShape(slices);
  const order = sortKeys.map(({column}) => shape.columnIndex(column));

  // A copy, so that the caller's may change. Exposing it ties its life to this partitioning's.
  const conformed = slices.map((slice) => conform(slice, shape));
  const [copy] = packNow(shape, conformed, {keepEmpty: true}).pieces;
  copy.block.expose();
  const placementOn = (columns: number[]): Omit<NativePlacement, 'partitions'> => {
    const slice = packedSlice(copy);
    const boundaries = flatten([{...slice, columns: slice.columns && {...slice.columns, order}}]);
    const bound = sortKeys.map((key, i) => ({...key, column: columns[i]}));
    return {rule: Rule.Range, seed: 0, keys: bound, boundaries};
  };

  const scheme = new Scheme(copy.rows + 1, 'range', 'rows', (table) => {
    const columns = sortKeys.map(({column}) => table.columnIndex(column));
    columns.forEach((column, i) => checkComparable(table.root.children[column], shape.root.children[order[i]]));
    return placementOn(columns);
  });
  // The kernel refuses unsorted boundaries; a run without rows has it say so now.
  releaseAll(packNow(shape, [], {placement: scheme.placement(shape)}).pieces);
  return scheme;
}

function checkComparable(keyNode: LayoutNode, boundaryNode: LayoutNode): void {
  const [key, boundary] = [decoded(keyNode), decoded(boundaryNode)];
  if (key.kind === Kind.Null || boundary.kind === Kind.Null) return;
  if (domainOf(key) !== domainOf(boundary)) {
    const types = `${typeName(key.type)}, which cannot be compared with boundaries of ${typeName(boundary.type)}`;
    throw failure('SCHEMA_MISMATCH', `${key.name} is ${types}`);
  }
  key.children.forEach((child, i) => checkComparable(child, boundary.children[i]));
}

/** Values compare within a domain, whatever their width, unit or encoding. */
function domainOf(node: LayoutNode): string {
  const {type, kind, meaning} = node;
  requireOrdered(node);
  if (kind === Kind.Bits) return 'boolean';
  if (kind === Kind.Struct) return JSON.stringify(fieldsOf(type).map(({name}) => name));
  if (kind === Kind.List || kind === Kind.FixedList) return 'list';
  if (DataType.isDecimal(type)) return `decimal of scale ${type.scale}`;
  if (meaning === Meaning.Temporal) return DataType.isDate(type) ? Type[Type.Timestamp] : Type[type.typeId];
  return meaning === Meaning.Opaque ? 'bytes' : 'number';
}
