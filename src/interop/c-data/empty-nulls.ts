import {DictionaryMode, Kind} from '../../native/types.js';
import {pack} from '../../table/kernel.js';
import {nodeHeader, type Packed} from '../../table/packed.js';
import {packedSlice} from '../../table/slice.js';

const MAY_HIDE_VALUES = [Kind.Bytes, Kind.List, Kind.Struct];

/**
 * Trades `packed` for a table whose null strings and lists are empty, and whose structs repeat their nulls in their
 * fields. libcudf takes that for granted in device memory. A table that is so already is not copied.
 */
export async function withEmptyNulls(packed: Packed): Promise<Packed> {
  const {shape, header, block} = packed;
  const isSuspect = shape.nodes.some(
    ({kind, index}) => MAY_HIDE_VALUES.includes(kind) && nodeHeader(header, index).nullCount > 0,
  );
  if (!block.device || !isSuspect) return packed;

  let result: Packed | undefined;
  try {
    const slices = [packedSlice(packed)];
    const options = {keepEmpty: true, dictionaries: DictionaryMode.Whole, emptyNulls: true};
    const [measured] = (await pack(shape, slices, {...options, into: new BigUint64Array(0)})).pieces;
    result = hasSameCounts(packed, measured) ? packed : (await pack(shape, slices, options)).pieces[0];
    return result;
  } finally {
    if (result !== packed) block.release();
  }
}

/** Mending only ever drops elements or characters, or adds nulls. So if no count changes, nothing does. */
function hasSameCounts(first: Packed, second: Packed): boolean {
  return first.shape.nodes.every(({index}) => {
    const [a, b] = [nodeHeader(first.header, index), nodeHeader(second.header, index)];
    return a.length === b.length && a.nullCount === b.nullCount && a.data.size === b.data.size;
  });
}
