import type {Device} from '../native/device.js';
import type {NativeKey} from '../native/types.js';
import {withWidening} from '../table/combine.js';
import {inOneMemory, overflowingNode, pack} from '../table/kernel.js';
import {type Packed, releaseAll, sharePacked} from '../table/packed.js';
import type {Shape} from '../table/shape.js';
import {conform, packedSlice, type Slice, subSlice} from '../table/slice.js';
import {MiB} from '../util/sizes.js';

const TABLE_BYTES = {least: 1 * MiB, mostOnDevice: 32 * MiB};

/** The size of the tables that a sort or a merge makes within `memory` bytes. A GPU needs large ones to be quick. */
export function sortedBytes(device: Device | undefined, memory: number): number {
  return device ? Math.min(Math.max(memory / 16, TABLE_BYTES.least), TABLE_BYTES.mostOnDevice) : TABLE_BYTES.least;
}

/**
 * The rows of `slices`, which are of packed tables, in order and in tables of about `tableBytes`. They are on a device if
 * any slice is. The caller must keep the slices' tables until it has settled.
 */
export function sortedTables(
  slices: readonly Slice[],
  order: readonly NativeKey[],
  tableBytes: number,
): Promise<Packed[]> {
  const [{shape}] = slices;
  return inOneMemory(shape, slices, async (together, device) => {
    if (!device) return (await pack(shape, together, {order, pieceBytes: tableBytes})).pieces;
    // A GPU makes one table, whose dictionaries may need wider indices than its parts will.
    const {pieces} = await withWidening(shape, (wide) =>
      pack(
        wide,
        together.map((slice) => conform(slice, wide)),
        {order},
      ),
    );
    const tables: Packed[] = [];
    try {
      for (const whole of pieces) await cutUp(whole, shape, tableBytes, tables);
      return tables;
    } catch (error) {
      releaseAll(tables);
      throw error;
    } finally {
      releaseAll(pieces);
    }
  });
}

/** Adds the rows of `whole` to `tables`, in shorter ones for as long as their dictionaries outgrow the indices of `shape`. */
async function cutUp(whole: Packed, shape: Shape, tableBytes: number, tables: Packed[]): Promise<void> {
  const count = Math.max(Math.round(whole.block.byteLength / tableBytes), 1);
  if (count === 1 && whole.shape === shape) return void tables.push(sharePacked(whole));
  const all = conform(packedSlice(whole), shape);
  for (let done = 0, most = Math.ceil(all.rows / count); done < all.rows;) {
    const part = subSlice(all, done, Math.min(done + most, all.rows));
    try {
      tables.push(...(await pack(shape, [part])).pieces);
      done += part.rows;
    } catch (error) {
      if (overflowingNode(error) === undefined || part.rows === 1) throw error;
      most = part.rows >> 1;
    }
  }
}
