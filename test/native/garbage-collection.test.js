// The library changes no V8 flag and forces no collection, unless it is asked to.
import test from 'ava';
import {execute, fromRoot} from '../support/helpers/processes.js';
import {MiB} from '../support/helpers/tables.js';

async function run(t, {flags = [], gc = '', mebibytes = 128, partitions} = {}) {
  const args = [...flags, fromRoot('test/support/programs/collections.js'), JSON.stringify({mebibytes, partitions})];
  const {status, stdout, stderr} = await execute(process.execPath, args, {env: {GPU_EXCHANGE_GC: gc}});
  t.is(status, 0, stderr);
  const report = JSON.parse(stdout);
  t.like(report, {rows: (mebibytes * MiB) / 4, hasCollected: true});
  return report;
}

for (const gc of ['', 'off']) {
  test.serial(`GPU_EXCHANGE_GC=${gc}: the flags stay as they are, and no collection is forced`, async (t) => {
    t.like(await run(t, {gc}), {forced: 0, hasSameFlags: true, exposesGc: false});
  });
}

test.serial('GPU_EXCHANGE_GC=on forces collections, and leaves gc() as hidden or exposed as it was', async (t) => {
  const hidden = await run(t, {gc: 'on'});
  t.true(hidden.forced > 0);
  t.false(hidden.exposesGc);
  t.like(await run(t, {gc: 'on', flags: ['--expose-gc']}), {hasSameFlags: true, exposesGc: true});
});

for (const gc of ['', 'on']) {
  test.serial(`GPU_EXCHANGE_GC=${gc}: frozen flags do not end the process`, async (t) => {
    t.like(await run(t, {gc, flags: ['--freeze-flags-after-init']}), {hasSameFlags: true});
  });
}

for (const partitions of [4, 1000]) {
  test.serial(`a reader of ${partitions} partitions that frees nothing stays in bounded memory`, async (t) => {
    const {peakMemory} = await run(t, {mebibytes: 2048, partitions});
    t.true(peakMemory < 400 * MiB, `${peakMemory}`);
  });
}

test.serial('what Node keeps of a turn of the event loop does not keep a table', async (t) => {
  const {stdout, stderr} = await execute(process.execPath, [fromRoot('test/support/programs/kept-immediates.js')]);
  t.deepEqual(JSON.parse(stdout), {hasYielded: true, inUse: 0}, stderr);
});
