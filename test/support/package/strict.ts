// The declarations compile in a strict project that lacks node-rapids.
import type {RecordBatch} from 'apache-arrow';
import {Communicator, ExchangeSource} from 'gpu-exchange';

export * as cData from 'gpu-exchange/c-data';
export * as cudf from 'gpu-exchange/cudf';

export async function* batches(address: string): AsyncGenerator<RecordBatch> {
  await using node = await Communicator.create();
  for await (const table of new ExchangeSource(node, {address, taskId: 'task', partition: 0})) yield table.toArrow();
}
