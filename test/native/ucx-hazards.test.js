// What UCX would do to a process that used it carelessly.
import test from 'ava';
import {fromRoot, runProgram, start} from '../support/helpers/processes.js';
import {GiB} from '../support/helpers/tables.js';

const NOTING_CALLS = {LD_PRELOAD: fromRoot('build/test/host/noted_calls.so')};

for (const transport of ['shm', 'network']) {
  for (const ending of [
    'process.exit under traffic',
    'process.exit while a producer is stopped in mid-transfer',
    'process.exit while 16 links are being made',
  ]) {
    test.serial(`${transport}: ${ending} leaves no thread of UCX running while its state is destroyed`, async (t) => {
      const producer = start(t, 'producer', {tables: 1000, server: {spill: false}});
      const source = {address: await producer.next(), taskId: 'task', partition: 0};
      const {status, stderr} = await runProgram(
        'exits',
        {ending, transport, source, producer: producer.child.pid},
        {UCX_LOG_LEVEL: 'info'},
      );
      t.is(status, 0);
      t.regex(stderr, /UCX +INFO/);
      t.notRegex(stderr, /async thread still running|not empty during exit/);
    });
  }
}

test("a child that is started while UCX's memory hooks load has the usual limits", async (t) => {
  const {status, stdout} = await runProgram('spawn-while-loading', {}, {UCX_MEM_EVENTS: 'y'});
  t.is(status, 0);
  t.is(new Set(JSON.parse(stdout)).size, 1);
});

test('loading UCX never changes the environment in place, since other threads may be reading it', async (t) => {
  const {status, stdout} = await runProgram('exits', {ending: 'closing under traffic', transport: 'shm'}, NOTING_CALLS);
  t.is(status, 0);
  t.regex(stdout, /^ucp_cleanup on/m);
  t.notRegex(stdout, /env on/);
});

test("UCX's memory hooks take nothing from a heap that cannot grow", async (t) => {
  // Without trimming, only UCX could shrink it.
  const {status, stdout} = await runProgram('walled-heap', {}, {UCX_MEM_EVENTS: 'y', MALLOC_TRIM_THRESHOLD_: `${GiB}`});
  t.is(status, 0);
  t.deepEqual(JSON.parse(stdout), {lostBytes: 0, keptLimits: true});
});

for (const transport of ['shm', 'network']) {
  test.serial(`${transport}: whoever disposes of a table, UCX releases only on its own thread`, async (t) => {
    const options = {
      script: 'transfers are aborted, disposed of and collected beside a healthy one',
      node: {transport},
    };
    const {status, stdout} = await runProgram('guest', options, NOTING_CALLS);
    t.is(status, 0);
    const calls = new Set(stdout.trim().split('\n'));
    t.deepEqual(
      [...calls].filter((call) => !call.endsWith(' on gpu-exchange')),
      [],
    );
    for (const name of ['ucp_request_free', 'ucp_worker_destroy', 'ucp_cleanup'])
      t.true(calls.has(`${name} on gpu-exchange`), name);
  });
}
