import {afterCollecting} from '../native/collector.js';
import {withWidening} from '../table/combine.js';
import {commonShape} from '../table/common-shape.js';
import {type TableInput, withSlices} from '../table/inputs.js';
import {pack} from '../table/kernel.js';
import {PackedTable} from '../table/packed-table.js';
import {sharePacked} from '../table/packed.js';
import {requireRowsFit} from '../table/size-limit.js';
import {conform, type Slice} from '../table/slice.js';
import {type Partitioning, Scheme} from './partitioning.js';

/** One table for each partition, empty ones included. Rows keep their order within a partition. */
export function partition(input: TableInput, partitioning: Partitioning): Promise<PackedTable[]> {
  return afterCollecting(async () => {
    const scheme = Scheme.of(partitioning);
    return withSlices(input, (slices) => split(slices, scheme), {trims: true, tables: tablesOf(scheme)});
  });
}

/** How many tables share the rows. The other kinds of partitioning keep them together. */
function tablesOf({spread, count}: Scheme): number {
  return spread === 'rows' ? count : 1;
}

async function split(slices: readonly Slice[], scheme: Scheme): Promise<PackedTable[]> {
  const shape = commonShape(slices);
  const conformed = slices.map((slice) => conform(slice, shape));
  if (!slices.some(({device}) => device)) requireRowsFit(shape, slices, tablesOf(scheme));
  const placement = scheme.placement(shape);
  if (scheme.spread === 'any') placement.partitions = scheme.count;

  const {pieces} = await withWidening(shape, (wide) => pack(wide, conformed, {placement, keepEmpty: true}));
  while (pieces.length < scheme.count) pieces.push(sharePacked(pieces[0], pieces.length));
  return pieces.map((piece) => PackedTable.adopt(piece, piece.partition));
}
