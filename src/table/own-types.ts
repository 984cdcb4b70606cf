import * as arrow from 'apache-arrow';
import {DataType, Field, Type} from 'apache-arrow';
import {failure, quote} from '../errors.js';

export const MAX_DEPTH = 64;
const MAX_FIELDS = 65_536;

export function requireFieldCount(count: number): void {
  if (count > MAX_FIELDS)
    throw failure('LIMIT_EXCEEDED', `a schema has more than ${MAX_FIELDS} fields, nested ones included`);
}

/** A field as we use it; apache-arrow's own default for the type is `any`. */
export type AnyField = Field<DataType>;

export function fieldsOf(parent: arrow.Schema | DataType): AnyField[] {
  return (('fields' in parent ? parent.fields : parent.children) as AnyField[] | null) ?? [];
}

/** Every type has a toString(), though the base class does not declare one. */
export function plainName(type: {toString(): string}): string {
  return type.toString();
}

export function pathOf(parent: string, name: string | null): string {
  return parent === '' ? (name ?? '') : `${parent}.${name ?? ''}`;
}

/**
 * Rebuilds fields with this copy of apache-arrow, whose writers silently drop what another copy made.
 * Each dictionary gets an id of its own, since a piece's dictionaries are trimmed field by field.
 */
export function ownFields(fields: readonly AnyField[]): AnyField[] {
  const dictionaryIds = new Set<number>();
  let count = 0;

  const ownField = (field: AnyField, parent: string, depth: number): AnyField => {
    requireFieldCount(++count);
    const path = pathOf(parent, field.name);
    return new Field(field.name ?? '', ownType(field.type, path, depth), field.nullable, new Map(field.metadata));
  };

  const ownType = (type: DataType, path: string, depth: number): DataType => {
    if (depth > MAX_DEPTH)
      throw failure('LIMIT_EXCEEDED', `field ${quote(path)} is nested more than ${MAX_DEPTH} deep`);
    if (DataType.isDictionary(type)) {
      let id = type.id;
      while (dictionaryIds.has(id)) id++;
      dictionaryIds.add(id);
      const indices = ownLeaf(type.indices, path) as arrow.Int32;
      return new arrow.Dictionary(ownType(type.dictionary as DataType, path, depth + 1), indices, id, type.isOrdered);
    }
    const children = fieldsOf(type).map((child) => ownField(child, path, depth + 1));
    return ownParent(type, children) ?? ownLeaf(type, path);
  };

  return fields.map((field) => ownField(field, '', 1));
}

/** `type` with other children, or undefined if it is not a type that has any. */
export function ownParent(type: DataType, children: AnyField[]): DataType | undefined {
  switch (type.typeId) {
    case Type.Struct:
      return new arrow.Struct(children);
    case Type.List:
      return new arrow.List(children[0]);
    case Type.LargeList:
      return new arrow.LargeList(children[0]);
    case Type.FixedSizeList:
      return new arrow.FixedSizeList((type as arrow.FixedSizeList).listSize, children[0]);
    case Type.Map:
      return new arrow.Map_(
        children[0] as ConstructorParameters<typeof arrow.Map_>[0],
        (type as arrow.Map_).keysSorted,
      );
    case Type.Union: {
      const {mode, typeIds} = type as arrow.Union;
      const codes = typeIds.length > 0 ? [...typeIds] : children.map((_, index) => index);
      return mode === arrow.UnionMode.Dense
        ? new arrow.DenseUnion(codes, children)
        : new arrow.SparseUnion(codes, children);
    }
    default:
      return undefined;
  }
}

const LEAVES: Partial<Record<Type, (type: never) => DataType>> = {
  [Type.Null]: () => new arrow.Null(),
  [Type.Bool]: () => new arrow.Bool(),
  [Type.Utf8]: () => new arrow.Utf8(),
  [Type.LargeUtf8]: () => new arrow.LargeUtf8(),
  [Type.Utf8View]: () => new arrow.Utf8View(),
  [Type.Binary]: () => new arrow.Binary(),
  [Type.LargeBinary]: () => new arrow.LargeBinary(),
  [Type.BinaryView]: () => new arrow.BinaryView(),
  [Type.Int]: (type: arrow.Int) => new arrow.Int(type.isSigned, type.bitWidth),
  [Type.Float]: (type: arrow.Float) => new arrow.Float(type.precision),
  [Type.Decimal]: (type: arrow.Decimal) => new arrow.Decimal(type.scale, type.precision, type.bitWidth),
  [Type.Date]: (type: arrow.Date_) => new arrow.Date_(type.unit),
  [Type.Time]: (type: arrow.Time) => new arrow.Time(type.unit, type.bitWidth),
  [Type.Timestamp]: (type: arrow.Timestamp) => new arrow.Timestamp(type.unit, type.timezone),
  [Type.Interval]: (type: arrow.Interval) => new arrow.Interval(type.unit),
  [Type.Duration]: (type: arrow.Duration) => new arrow.Duration(type.unit),
  [Type.FixedSizeBinary]: (type: arrow.FixedSizeBinary) => new arrow.FixedSizeBinary(type.byteWidth),
};

function ownLeaf(type: DataType, path: string): DataType {
  const rebuild = LEAVES[type.typeId];
  if (!rebuild)
    throw failure('UNSUPPORTED', `field ${quote(path)} has a type that is not supported (${plainName(type)})`);
  // Not instanceof, which apache-arrow makes true for other copies too.
  return Object.prototype.isPrototypeOf.call(DataType.prototype, type) ? type : rebuild(type as never);
}
