import {Type} from 'apache-arrow';
import {failure} from '../errors.js';
import type {NativeKey} from '../native/types.js';
import {type LayoutNode, typeName} from '../table/layout.js';
import type {Shape} from '../table/shape.js';
import {invalid, isObject} from '../util/arguments.js';
import {warnOfUnknown} from '../util/options.js';
import {columnName, parseKeys} from './keys.js';

/** Ascending, with nulls last, unless it says otherwise. Nulls stay last in a descending key too. */
export type SortKey = string | {column: string; descending?: boolean; nullsFirst?: boolean};

export type Order = readonly {column: string; descending: boolean; nullsFirst: boolean}[];

export function parseOrder(keys: readonly SortKey[]): Order {
  return parseKeys(keys, (key) => {
    if (typeof key !== 'string') warnOfUnknown('a sort key', key, {column: true, descending: true, nullsFirst: true});
    const {column, descending = false, nullsFirst = false} = isObject(key) ? key : {column: key};
    if (typeof descending !== 'boolean' || typeof nullsFirst !== 'boolean')
      throw invalid('descending and nullsFirst', 'booleans', key);
    return {column: columnName(column), descending, nullsFirst};
  });
}

/** Throws unless `shape` has the keys, and their values have an order. */
export function bindOrder(order: Order, shape: Shape): NativeKey[] {
  return order.map((key) => {
    const column = shape.columnIndex(key.column);
    requireOrdered(shape.root.children[column]);
    return {...key, column};
  });
}

export function requireOrdered(node: LayoutNode): void {
  if ([Type.Union, Type.Interval, Type.Map].includes(node.type.typeId)) {
    throw failure('UNSUPPORTED', `${node.name} is ${typeName(node.type)}, which has no order`);
  }
  node.children.forEach(requireOrdered);
}
