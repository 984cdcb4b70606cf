// The node-rapids adapter and its stream. In slabs, since freeing CUDA memory waits for every stream and hides mistakes.
import {cuda, onDevice, SLOW} from '../support/helpers/device.js';
import test from 'ava';
import {PackedTable} from 'gpu-exchange';
import {fromDataFrame, toDataFrame} from 'gpu-exchange/cudf';
import {standIn, STREAM} from '../support/helpers/cudf-stand-in.js';
import {idsOf, idsOnly, MiB, nameOf, numbered, sequence} from '../support/helpers/tables.js';

process.env.GPU_EXCHANGE_SLABS = '';

test.serial("fromDataFrame copies nothing, and its readers wait for node-rapids' stream", async (t) => {
  const cudf = standIn('22.12');
  const frame = new cudf.DataFrame({id: cudf.Series.new({type: new cudf.Int32(), data: sequence(1000)})});
  const ptr = BigInt(frame.get('id')._col.data.ptr);
  await PackedTable.from(fromDataFrame(frame));
  cuda.delay(STREAM, SLOW);
  cuda.write(ptr, new Uint8Array(Int32Array.from(sequence(1000, 5000)).buffer), STREAM);
  const input = fromDataFrame(frame);
  t.like(input, {numRows: 1000, stream: STREAM, device: 0, columns: [{buffers: [null, {ptr, byteLength: 4000}]}]});
  t.deepEqual(idsOf(await (await PackedTable.from(input)).toHost()), sequence(1000, 5000));
});

test.serial("toDataFrame writes only after the buffers' last owner", async (t) => {
  const [cudf, table] = [standIn('26.04'), await onDevice(numbered(500))];
  await toDataFrame(cudf, table);
  cudf.controls.beforeAllocation = () => cuda.delay(STREAM, SLOW / 4);
  const frame = await toDataFrame(cudf, table);
  t.deepEqual([...frame.get('name')], sequence(500).map(nameOf));
  t.deepEqual([...frame.get('id')], sequence(500));
});

test.serial('toDataFrame resolves only when it has written', async (t) => {
  const cudf = standIn('26.04');
  for (let round = 0; round < 5; round++) {
    const input = idsOnly(MiB, round);
    const {data} = (await toDataFrame(cudf, input)).get('id')._col;
    t.true(cuda.read(BigInt(data.ptr), MiB, STREAM).equals(Buffer.from(input.getChild('id').toArray().buffer)));
    data.dispose();
  }
});
