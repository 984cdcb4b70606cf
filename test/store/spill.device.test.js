// Device tables that nobody reads go to the host, and from there to disk.
import {deviceUsage, onDevice, onHost, PATHS} from '../support/helpers/device.js';
import test from 'ava';
import {roundRobin} from 'gpu-exchange';
import {exchangeFor, until} from '../support/helpers/exchange.js';
import {folderFor, start} from '../support/helpers/processes.js';
import {countIds, spillFiles} from '../support/helpers/spill.js';
import {collect, idsOnly, KiB, MiB} from '../support/helpers/tables.js';

const TABLE = 64 * KiB;

test.serial('the disk is used only once the host has taken as much as the limit', async (t) => {
  const directory = folderFor(t);
  const {output, read} = await exchangeFor(t, {memoryLimit: 8 * TABLE, spill: {directory}});
  const task = output({partitioning: roundRobin(2)});
  let written = 0;
  const writeUpTo = async (tables) => {
    for (; written < tables; written++) {
      const table = await onDevice(idsOnly(TABLE, (written * TABLE) / 4));
      await task.write(table).finally(() => table.dispose());
    }
  };
  await writeUpTo(10);
  t.true(task.stats().spilledBytes > 2 * TABLE);
  t.deepEqual(spillFiles(directory), []);
  await writeUpTo(32);
  await task.end();
  t.is(spillFiles(directory).length, 1);
  t.true(task.stats().spilledBytes <= task.stats().bytes);
  await until(() => deviceUsage().inUse < 9 * TABLE);

  for (const p of [1, 0]) {
    const tables = await collect(read({partition: p}));
    t.true(tables.every(({memory}) => memory === 'device'));
    t.is(await countIds(await onHost(tables), p, 2), 4 * TABLE);
  }
  await until(() => spillFiles(directory).length === 0);
});

for (const [path, env] of Object.entries(PATHS)) {
  test.serial(`${path}: tables that were spilled after they were announced still arrive on the device`, async (t) => {
    const directory = folderFor(t);
    const producer = start(t, 'device-producer', {tables: 16, server: {memoryLimit: 4 * MiB, spill: {directory}}}, env);
    const source = {address: await producer.next(), bufferBytes: 1};
    const consumer = start(t, 'device-consumer', {source, pause: true}, env);
    t.is(await consumer.next(), 'open');
    producer.child.send('go');
    await until(() => spillFiles(directory, producer.child.pid).length > 0);
    consumer.child.send('go');
    t.like(await consumer.next(), {rows: 4 * MiB, intact: true, memories: ['device']});
    t.is((await producer.next()).error, undefined);
  });
}
