import {Device} from '../../native/device.js';
import {DictionaryMode} from '../../native/types.js';
import {keep} from '../../table/combine.js';
import {commonShape} from '../../table/common-shape.js';
import {pinned, slicesInMemory, slicesOf, type Tables} from '../../table/inputs.js';
import {copyTo, pack} from '../../table/kernel.js';
import {movePacked, type Packed, releaseAll} from '../../table/packed.js';
import {Pins} from '../../table/pins.js';
import type {Shape} from '../../table/shape.js';
import {conform, packedSlice, type Slice} from '../../table/slice.js';
import {cudfShape} from './cudf-shape.js';
import {FrameBuilder, requireRowsFit} from './frame-builder.js';
import {CUDF_STREAM, type CudfModule} from './node-rapids.js';
import {type Release, releaseOf} from './release.js';
import {sortedKeysOf} from './sorted-keys.js';

/**
 * All the rows of `input` as one DataFrame of `cudf`, the caller's `@rapidsai/cudf` module, on its current device.
 * Tables that are there already are copied once, straight into its own buffers.
 */
export async function toDataFrame<Frame>(cudf: CudfModule<Frame>, input: Tables): Promise<Frame> {
  const release = releaseOf(cudf);
  const device = Device.numbered(new release.DeviceBuffer(0).device);
  const held: Packed[] = [];
  const hold = (packed: Packed): Slice => (held.push(packed), packedSlice(packed));
  const pins = new Pins();
  try {
    const gathered = await gather(pinned(input, pins), device, hold);
    const shape = cudfShape(commonShape(gathered), release);
    const slices = gathered.map((slice) => conform(slice, shape));
    if (shape.hasDictionary) {
      const keys = await sortedKeysOf(shape, slices, release.hasSignedIndices);
      slices.unshift(hold(await copyTo(device, shape, keys)));
    }
    return (await fill(release, shape, slices)) as Frame;
  } finally {
    releaseAll(held);
    pins.release();
  }
}

/** The input on `device`, in memory that stays as it is until the frame is made. */
async function gather(input: Tables, device: Device, hold: (packed: Packed) => Slice): Promise<Slice[]> {
  // Only an iterator of the caller's can tell that the next item is pulled, and reuse the memory of the last.
  const single = slicesInMemory(input);
  const mayBorrow = single !== undefined || Array.isArray(input);
  const slices: Slice[] = [];
  let rows = 0;
  for await (const slice of single ?? slicesOf(input)) {
    requireRowsFit('the input', (rows += slice.rows));
    const staysPut = mayBorrow && slice.device === device && !slice.packed;
    slices.push(staysPut ? slice : hold(await movePacked(await keep(slice), device)));
  }
  return slices;
}

async function fill(release: Release, shape: Shape, slices: readonly Slice[]): Promise<unknown> {
  const {Table, DataFrame} = release.cudf;
  if (shape.names.length === 0) return DataFrame.fromTable(new Table({columns: []}), []);

  const options = {keepEmpty: true, dictionaries: DictionaryMode.Whole};
  const [measured] = (await pack(shape, slices, {...options, into: new BigUint64Array(0)})).pieces;
  const builder = new FrameBuilder(release, shape, measured.header);
  try {
    await pack(shape, slices, {...options, into: builder.allocate(), streams: [CUDF_STREAM]});
    return builder.build();
  } catch (error) {
    builder.discard();
    throw error;
  }
}
