import {callNative} from '../../native/addon.js';
import {Block} from '../../native/block.js';
import {type CArray, Kind} from '../../native/types.js';
import {columnsAt} from '../../table/borrow.js';
import {combine} from '../../table/combine.js';
import type {DeviceColumn} from '../../table/device-table.js';
import {slicesInMemory, type TableInput, withSlices} from '../../table/inputs.js';
import type {LayoutNode} from '../../table/layout.js';
import {nodeHeader, type Packed, sharePacked} from '../../table/packed.js';
import {withEmptyNulls} from './empty-nulls.js';
import {cSchemaOf} from './schema.js';
import {requireStructs, type StructAddress} from './structs.js';

const SIZE_BYTES = 8;

/**
 * Fills an ArrowDeviceArray and an ArrowSchema, or on failure neither. A PackedTable is shared, and may be disposed of
 * at once; other input is packed first, as is a device table with values under its nulls, which libcudf forbids. The
 * consumer must wait for `sync_event`, and finish reading before it releases.
 */
export async function exportDeviceArray(table: TableInput, array: StructAddress, schema: StructAddress): Promise<void> {
  requireStructs(array, schema);
  const slices = slicesInMemory(table);
  const packed = await withEmptyNulls(
    slices?.length === 1 && slices[0].packed ? sharePacked(slices[0].packed) : await withSlices(table, combine),
  );
  const blocks = [packed.block];
  try {
    if (packed.shape.nodes.some(({kind}) => kind === Kind.View)) blocks.push(await dataSizesOf(packed));
    const ids = blocks.map(({id}) => id);
    const [body, sizes = 0n] = ids.map((id) => callNative((native) => native.blockAddress(id)));
    const contents = {
      array: toCArray(packed.shape.root, columnsAt(packed, body), sizes),
      schema: cSchemaOf(packed.shape),
      blocks: ids,
    };
    // The bytes of a struct may have been transferred away meanwhile.
    requireStructs(array, schema);
    callNative((native) => native.writeCStructs(array, schema, contents));
  } finally {
    for (const block of blocks) block.release();
  }
}

/**
 * The size of each node's data buffer. A view column's last buffer points at its entry. For a device table they are in
 * pinned memory: the format counts them among the device's buffers, but Arrow C++ reads them on the host.
 */
async function dataSizesOf({shape, header, block: {device}}: Packed): Promise<Block> {
  const byteLength = shape.nodes.length * SIZE_BYTES;
  const sizes = device ? await Block.allocateFor(device, byteLength, 'host') : Block.allocate(byteLength);
  try {
    if (device) await sizes.ready();
    new BigInt64Array(sizes.expose()).set(shape.nodes.map(({index}) => BigInt(nodeHeader(header, index).data.size)));
    return sizes;
  } catch (error) {
    sizes.release();
    throw error;
  }
}

function toCArray(node: LayoutNode, column: DeviceColumn, sizes: bigint): CArray {
  const {length, nullCount, children = [], dictionary} = column;
  const buffers = column.buffers.map((buffer) => buffer?.ptr ?? 0n);
  if (node.kind === Kind.View) buffers[buffers.length - 1] = sizes + BigInt(node.index * SIZE_BYTES);
  return {
    length,
    nullCount,
    offset: 0,
    buffers,
    children: children.map((child, i) => toCArray(node.children[i], child, sizes)),
    dictionary: dictionary && toCArray(node.children[0], dictionary, sizes),
  };
}
