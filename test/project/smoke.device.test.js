// The first step of test:gpu. Each test needs a little more to work than the last, so the first failure says the most.
import {Caller, contentsOf, cuda, onDevice, PATHS} from '../support/helpers/device.js';
import test from 'ava';
import {hash, partition} from 'gpu-exchange';
import {runPair} from '../support/helpers/device-pair.js';
import {idsOf, idsOnly, MiB, numbered, sequence} from '../support/helpers/tables.js';

test.serial('a table is copied to the device and back', async (t) => {
  t.log(`${cuda.deviceName()}, Node ${process.version}`);
  const table = await onDevice(numbered(100));
  t.deepEqual([table.memory, idsOf(await table.toHost())], ['device', sequence(100)]);
});

for (const [name, input] of Object.entries({integers: idsOnly(40_000), 'strings with nulls': numbered(10_000)})) {
  test.serial(`${name} are partitioned as on the CPU`, async (t) => {
    const split = async (table) => Promise.all((await partition(table, hash(['id'], 8))).map(contentsOf));
    const caller = new Caller();
    t.deepEqual(await split(caller.table(input)), await split(input));
    caller.free();
  });
}

test.serial('a table reaches the device of another process through the host', async (t) => {
  const {consumer} = await runPair(t, {env: PATHS.staged});
  t.like(consumer, {rows: MiB / 4, intact: true, memories: ['device']});
});
