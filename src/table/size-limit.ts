// The kernel refuses a table that is too large once it has measured the rows. These checks refuse it sooner, where
// getting that far would take much memory. Each counts only bytes that the table is sure to have.
import {type ExchangeError, failure} from '../errors.js';
import {Kind} from '../native/types.js';
import {GiB, sum} from '../util/sizes.js';
import type {LayoutNode} from './layout.js';
import {movePacked, nodeHeader, type Packed} from './packed.js';
import type {Shape} from './shape.js';
import type {Slice} from './slice.js';

/** The most that an ArrayBuffer holds on Node 20. native/rows/piece.cpp repeats it. */
export const MAX_TABLE_BYTES = 4 * GiB;

const MAX_OFFSET = 2 ** 31 - 1;

export function tooLarge(bytes: number): ExchangeError {
  const problem = `a table of at least ${Math.ceil(bytes)} bytes is larger than the limit of ${MAX_TABLE_BYTES / GiB} GiB`;
  return failure('LIMIT_EXCEEDED', `${problem}; use smaller tables`);
}

/** Throws if the number of rows alone shows that they do not fit in so many `tables` of `shape`. */
export function requireRowsFit(shape: Shape, slices: readonly Slice[], tables = 1): void {
  const bytes = (sum(slices, ({rows}) => rows) * leastRowBytes(shape.root)) / tables;
  if (bytes > MAX_TABLE_BYTES) throw tooLarge(bytes);
}

function leastRowBytes(node: LayoutNode): number {
  if (node.kind === Kind.Struct) return sum(node.children, leastRowBytes);
  return node.kind === Kind.FixedList ? node.width * leastRowBytes(node.children[0]) : leastSlotBytes(node);
}

function leastSlotBytes({kind, width}: LayoutNode): number {
  if (kind === Kind.Bits) return 1 / 8;
  return kind === Kind.FixedList ? 0 : width;
}

/** Trades `packed` for the same table on the host. One on a GPU may be too large for that. */
export async function moveToHost(packed: Packed): Promise<Packed> {
  const {block} = packed;
  if (block.byteLength <= MAX_TABLE_BYTES) return movePacked(packed, undefined);
  block.release();
  throw tooLarge(block.byteLength);
}

/** Adds up tables on the host that are to become one, and throws as soon as that is sure to be too large. */
export class SizeTally {
  #first: Shape | undefined;
  #bytes = 0;
  readonly #characters = new Map<LayoutNode, number>();

  add({shape, header, block}: Packed): void {
    this.#first ??= shape;
    if (block.device) return;
    this.#addNode(this.#first.root, shape.root, header);
    if (this.#bytes > MAX_TABLE_BYTES) throw tooLarge(this.#bytes);
  }

  /** Columns that will be converted may shrink, as may the values of dictionaries, so neither counts. */
  #addNode(first: LayoutNode, node: LayoutNode, header: Float64Array): void {
    if (node.kind !== first.kind || node.width !== first.width) return;
    const {length, data} = nodeHeader(header, node.index);
    this.#bytes += length * leastSlotBytes(node) + data.size;
    if (node.kind === Kind.View || (node.kind === Kind.Bytes && node.width === 4))
      this.#addCharacters(first, data.size);
    if (node.kind === Kind.Dictionary) return;
    node.children.forEach((child, i) => {
      if (first.children.at(i)?.name === child.name) this.#addNode(first.children[i], child, header);
    });
  }

  #addCharacters(node: LayoutNode, count: number): void {
    const total = (this.#characters.get(node) ?? 0) + count;
    this.#characters.set(node, total);
    if (total <= MAX_OFFSET) return;
    const problem = 'outgrows its 32-bit offsets in one table; use a large type, or smaller tables';
    throw failure('LIMIT_EXCEEDED', `${node.name} ${problem}`);
  }
}
