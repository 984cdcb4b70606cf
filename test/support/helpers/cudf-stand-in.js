// A stand-in for @rapidsai/cudf, with the column layouts of its releases 22.12 and 26.04. It does all its work on the
// thread's own stream, and throws on columns that libcudf would refuse, copy or misread.
import assert from 'node:assert/strict';
import {cuda} from './device.js';

export const STREAM = 2n;
const [DICTIONARY, INT, FLOAT, UTF8, BOOL, DATE, TIMESTAMP, LIST, STRUCT] = [-1, 2, 3, 5, 6, 8, 10, 12, 13];

const LEAVES = {
  Bool8: [{typeId: BOOL}, Uint8Array],
  Utf8String: [{typeId: UTF8}],
  Float32: [{typeId: FLOAT, precision: 1}, Float32Array],
  Float64: [{typeId: FLOAT, precision: 2}, Float64Array],
  TimestampDay: [{typeId: DATE, unit: 0}, Int32Array],
};
for (const [unit, name] of ['Second', 'Millisecond', 'Microsecond', 'Nanosecond'].entries())
  LEAVES[`Timestamp${name}`] = [{typeId: TIMESTAMP, unit}, BigInt64Array];
for (const sign of ['Int', 'Uint']) {
  for (const bitWidth of [8, 16, 32, 64]) {
    const Values = globalThis[`${bitWidth === 64 ? 'Big' : ''}${sign}${bitWidth}Array`];
    LEAVES[`${sign}${bitWidth}`] = [{typeId: INT, bitWidth, isSigned: sign === 'Int'}, Values];
  }
}

const arrayTypeOf = (type) =>
  Object.values(LEAVES).find(([known]) => Object.entries(known).every(([key, value]) => type[key] === value))?.[1];
const maskBytes = (rows) => Math.ceil(rows / 512) * 64;
const countNulls = (values) => values.filter((value) => value === null).length;

function isBelow(a, b) {
  if (typeof a === 'string') return Buffer.compare(Buffer.from(a), Buffer.from(b)) < 0;
  return a < b || (Number.isNaN(b) && !Number.isNaN(a));
}

export function standIn(version) {
  const isOld = version === '22.12';
  /** Not in the real module. `beforeAllocation` may queue work on the stream, or throw. */
  const controls = {live: new Set(), beforeAllocation() {}};

  class DeviceBuffer {
    constructor(byteLength = 0) {
      Object.assign(this, {byteLength, ptr: 0, device: Math.max(cuda.currentDevice(), 0)});
      if (byteLength === 0) return;
      controls.beforeAllocation();
      controls.live.add((this.ptr = Number(cuda.malloc(byteLength))));
      // As in a pool, the memory's last owner is done with it only in the order of the stream.
      cuda.fill(BigInt(this.ptr), 0xa5, byteLength, STREAM);
    }

    dispose() {
      if (controls.live.delete(this.ptr)) cuda.free(BigInt(this.ptr));
      Object.assign(this, {ptr: 0, byteLength: 0});
    }
  }

  function upload(view) {
    const buffer = new DeviceBuffer(view.byteLength);
    const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
    if (buffer.byteLength > 0) cuda.write(BigInt(buffer.ptr), bytes, STREAM);
    return buffer;
  }

  const download = ({ptr, byteLength}) =>
    new Uint8Array(byteLength > 0 ? cuda.read(BigInt(ptr), byteLength, STREAM) : 0);

  class DataType {}
  const typeClass = (describe) =>
    class extends DataType {
      constructor(...args) {
        Object.assign(super(), describe(...args));
      }
    };
  const types = Object.fromEntries(Object.entries(LEAVES).map(([name, [type]]) => [name, typeClass(() => type)]));
  const Indices = isOld ? types.Uint32 : types.Int32;
  types.List = typeClass((child) => ({typeId: LIST, children: [child]}));
  types.Struct = typeClass((children) => ({typeId: STRUCT, children}));
  types.Categorical = typeClass((dictionary, _, isOrdered = false) => ({
    typeId: DICTIONARY,
    dictionary,
    indices: new Indices(),
    isOrdered,
  }));

  class Column {
    #children;
    #nullCount;

    constructor({
      type,
      length,
      offset = 0,
      nullCount,
      data = new DeviceBuffer(),
      nullMask = new DeviceBuffer(),
      children,
    }) {
      assert(data instanceof DeviceBuffer && nullMask instanceof DeviceBuffer, 'other memory would be copied');
      assert(Number.isInteger(length) && length < 2 ** 31 && Number.isInteger(nullCount));
      assert(nullMask.byteLength === 0 ? nullCount <= 0 : nullMask.byteLength >= maskBytes(offset + length));
      Object.assign(this, {type, length, offset, data, mask: nullMask});
      this.#children = children ?? [];
      this.#nullCount = nullCount;
      if (length > 0) this.#checkLayout();
    }

    #checkLayout() {
      const [end, [first], {typeId}] = [this.offset + this.length, this.#children, this.type];
      const Values = arrayTypeOf(this.type);
      if (Values) assert(this.data.byteLength >= end * Values.BYTES_PER_ELEMENT && this.numChildren === 0);
      else if (typeId !== UTF8 || isOld) assert.equal(this.data.byteLength, 0, 'a compound column cannot have data');
      if (typeId === UTF8 || typeId === LIST) {
        assert.equal(this.numChildren, typeId === UTF8 && !isOld ? 1 : 2);
        assert(first.type.isSigned && (first.type.bitWidth === 32 || (typeId === UTF8 && !isOld)));
        assert(first.length > end && first.mask.byteLength === 0);
      }
      if (typeId === STRUCT) assert(this.#children.every((child) => child.length >= end));
      if (typeId === DICTIONARY) assert(first.type instanceof Indices && first.length >= end && this.numChildren === 2);
    }

    get numChildren() {
      return this.#children.length;
    }

    getChild(index) {
      return this.#children[index] ?? assert.fail('there is no such child');
    }

    /** Like the real one, it forgets the offset when it has to count. */
    get nullCount() {
      if (this.#nullCount < 0) this.#nullCount = this.#validity(0).filter((isValid) => !isValid).length;
      return this.#nullCount;
    }

    #validity(offset) {
      const mask = download(this.mask);
      return Array.from({length: this.length}, (_, i) => ((mask[(offset + i) >> 3] ?? 0xff) >> ((offset + i) & 7)) & 1);
    }

    /** Not in the real module: the values, with timestamps as numbers, after a check of libcudf's invariants. */
    read() {
      if (this.length === 0) return [];
      const validity = this.#validity(this.offset);
      const valueAt = this.#reader();
      const values = validity.map((isValid, i) => valueAt(this.offset + i, isValid));
      if (this.offset === 0) assert.equal(this.nullCount, countNulls(values), 'the null count is wrong');
      return values;
    }

    #reader() {
      const {typeId, children: fields, isOrdered} = this.type;
      const parts = this.#children.map((child) => child.read());
      if (typeId === STRUCT) {
        return (row, isValid) => {
          assert(isValid || parts.every((part) => part[row] === null), "a struct's nulls must be in its fields too");
          return isValid ? Object.fromEntries(parts.map((part, i) => [fields[i].name ?? i, part[row]])) : null;
        };
      }
      if (typeId === DICTIONARY) {
        const [indices, keys] = parts;
        const isSorted = keys.every((key, i) => i === 0 || isBelow(keys[i - 1], key));
        assert(!keys.includes(null) && (isSorted || (!isOld && isOrdered)), 'the keys must be sorted and distinct');
        return (row, isValid) => (isValid ? (keys[indices[row]] ?? assert.fail('an index is out of range')) : null);
      }
      if (typeId === UTF8 || typeId === LIST) {
        const offsets = parts[0].map(Number);
        const items = typeId === LIST ? parts[1] : Buffer.from(parts[1] ?? download(this.data));
        return (row, isValid) => {
          const [start, end] = [offsets[row], offsets[row + 1]];
          assert(end <= items.length && (isValid ? start <= end : start === end), 'a null must be empty');
          return !isValid ? null : typeId === LIST ? items.slice(start, end) : items.toString('utf8', start, end);
        };
      }
      const values = new (arrayTypeOf(this.type))(download(this.data).buffer);
      return (row, isValid) => (!isValid ? null : typeId === BOOL ? values[row] !== 0 : values[row]);
    }
  }

  function offsetsOf(items) {
    const offsets = [0];
    for (const item of items) offsets.push(offsets.at(-1) + item.length);
    return columnOf(new types.Int32(), offsets);
  }

  function contentsOf(type, values) {
    if (type.typeId === UTF8) {
      const texts = values.map((value) => Buffer.from(value ?? ''));
      const characters = columnOf(new types.Int8(), [...Buffer.concat(texts)]);
      return isOld ? {children: [offsetsOf(texts), characters]} : {children: [offsetsOf(texts)], data: characters.data};
    }
    if (type.typeId === LIST) {
      const lists = values.map((value) => value ?? []);
      return {children: [offsetsOf(lists), columnOf(type.children[0].type, lists.flat())]};
    }
    if (type.typeId === STRUCT) {
      const fieldOf = (name) => values.map((value) => value?.[name] ?? null);
      return {children: type.children.map((field, i) => columnOf(field.type, fieldOf(field.name ?? i)))};
    }
    if (type.typeId === DICTIONARY) {
      const keys = [...new Set(values)].filter((key) => key !== null).sort((a, b) => (isBelow(a, b) ? -1 : 1));
      const indices = values.map((value) => Math.max(keys.indexOf(value), 0));
      return {children: [columnOf(new Indices(), indices), columnOf(type.dictionary, keys)]};
    }
    // Any byte but zero is true.
    return {data: upload(arrayTypeOf(type).from(values, (value) => (value === true ? 2 : (value ?? '0'))))};
  }

  function columnOf(type, values) {
    const nullCount = countNulls(values);
    const mask = new Uint8Array(nullCount > 0 ? maskBytes(values.length) : 0);
    values.forEach((value, i) => (mask[i >> 3] |= Number(value !== null) << (i & 7)));
    const contents = values.length > 0 ? contentsOf(type, values) : {};
    return new Column({type, length: values.length, nullCount, nullMask: upload(mask), ...contents});
  }

  class Series {
    static new(input) {
      return Object.assign(new Series(), {_col: input instanceof Column ? input : columnOf(input.type, input.data)});
    }

    [Symbol.iterator]() {
      return this._col.read().values();
    }
  }

  class Table {
    #columns;

    constructor({columns}) {
      this.#columns = columns;
      this.numRows = columns[0]?.length ?? 0;
      assert(columns.every((column) => column instanceof Column && column.length === this.numRows));
    }

    getColumnByIndex(index) {
      return this.#columns[index] ?? assert.fail('there is no such column');
    }
  }

  /** The real one visits children as it makes a Series, and needs its own type classes to tell what they are. */
  function requireComplete(column) {
    assert(column.type instanceof DataType, 'the type must be of its own class');
    if (column.type.typeId === LIST || column.type.typeId === DICTIONARY) assert.equal(column.numChildren, 2);
    if (column.type.typeId === STRUCT) assert.equal(column.numChildren, column.type.children.length);
    for (let i = 0; i < column.numChildren; i++) requireComplete(column.getChild(i));
    return column;
  }

  class DataFrame {
    #series;

    constructor(series) {
      this.#series = series;
      this.names = Object.keys(series);
      this.numRows = this.asTable().numRows;
    }

    static fromTable(table, names) {
      const seriesAt = (i) => Series.new(requireComplete(table.getColumnByIndex(i)));
      return new DataFrame(Object.fromEntries(names.map((name, i) => [name, seriesAt(i)])));
    }

    asTable() {
      return new Table({columns: Object.values(this.#series).map((series) => series._col)});
    }

    get(name) {
      return this.#series[name];
    }
  }

  return {...types, Column, Series, Table, DataFrame, controls};
}
