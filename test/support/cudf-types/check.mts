// Only compiled, by scripts/cudf-types.js, in a folder that has both packages.
import cudf from '@rapidsai/cudf';
import {DeviceBuffer} from '@rapidsai/rmm';
import {hash, partition, type TableStream} from 'gpu-exchange';
import {fromDataFrame, toDataFrame} from 'gpu-exchange/cudf';
import type * as ours from './node_modules/gpu-exchange/dist/interop/cudf/node-rapids.js';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Orders = cudf.DataFrame<{customer: cudf.Int32; item: cudf.Utf8String}>;

export async function asAUser(orders: Orders, stream: TableStream) {
  const pieces = await partition(fromDataFrame(orders), hash(['customer'], 2));
  const frame = await toDataFrame(cudf, pieces);
  true satisfies Same<typeof frame, cudf.DataFrame>;

  const typed = await toDataFrame<Orders>(cudf, stream);
  typed.get('customer') satisfies cudf.Series<cudf.Int32>;
  // @ts-expect-error There is no such column.
  typed.get('price');
  // @ts-expect-error A Series is not a frame.
  fromDataFrame(orders.get('item'));
  // @ts-expect-error A frame is not the module.
  await toDataFrame(orders, stream);
  return frame;
}

// Every class and property that the adapter uses.
type Field = ConstructorParameters<typeof cudf.List>[0];
cudf satisfies ours.CudfBuilders<cudf.DataType, Field, DeviceBuffer, cudf.Column, cudf.Table>;
DeviceBuffer satisfies ours.CudfBufferClass;
export const type = (real: cudf.DataType): ours.CudfType => real;
export const column = (real: cudf.Column<cudf.DataType>): ours.CudfColumn => real;
export const field = (real: Field): ours.CudfField => real;
