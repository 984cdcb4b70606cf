// Reading a property from native code costs about as much as copying a kilobyte. So a kernel's inputs cross as one
// list of numbers, and one of the objects that those call for. native/addon/inputs.cpp reads them in the same order.
import type {Addressed, FlatInputs, LayoutHandle} from './types.js';

/** The bits of a borrowed column's flags. */
export enum ColumnFlag {
  BytePerBit = 1,
  HasValidity = 2,
  HasSlots = 4,
}

/**
 * A table in a block, or in borrowed buffers. For the latter, each column in depth-first order has five words (length,
 * null count, bit offset, flags, parts) and the buffers validity and slots, if it has them, and one for each part. A
 * dictionary's parts are not buffers but the chunks of its values, which follow as columns.
 */
export type NativeInput = {
  layout: LayoutHandle;
  /** The columns to take, in place of all of them in their own order. */
  order?: readonly number[];
} & (
  | {block: number; header: Float64Array}
  | {words: readonly number[]; buffers: readonly (ArrayBufferView | Addressed | undefined)[]; byAddress: boolean}
);

interface Input {
  columns?: NativeInput;
  first: number;
  rows: number;
}

/** Allocating a typed array of more than a few numbers costs as much as a small write's copy. */
const scratch = new Float64Array(1024);

/** Like `flatten()`, for a call that reads one input, and has done so when it returns. */
export function flattenForNow(input: Input): FlatInputs {
  const {words, objects} = toLists([input]);
  if (words.length > scratch.length) return {words: new Float64Array(words), objects};
  for (let i = 0; i < words.length; i++) scratch[i] = words[i];
  return {words: scratch, objects};
}

/** Inputs without columns are left out. */
export function flatten(inputs: readonly Input[]): FlatInputs {
  const {words, objects} = toLists(inputs);
  return {words: new Float64Array(words), objects};
}

function toLists(inputs: readonly Input[]): {words: number[]; objects: unknown[]} {
  const words: number[] = [];
  const objects: unknown[] = [];
  let layout: LayoutHandle | undefined;
  for (const {columns, first, rows} of inputs) {
    if (!columns) continue;
    const isNewLayout = columns.layout !== layout;
    if (isNewLayout) objects.push((layout = columns.layout));
    words.push(first, rows, isNewLayout ? 1 : 0);
    if ('block' in columns) {
      words.push(1, columns.block);
      objects.push(columns.header);
    } else {
      words.push(0, columns.byAddress ? 1 : 0);
      for (const word of columns.words) words.push(word);
      for (const buffer of columns.buffers) objects.push(buffer);
    }
    words.push(columns.order?.length ?? -1);
    if (columns.order) for (const position of columns.order) words.push(position);
  }
  return {words, objects};
}
