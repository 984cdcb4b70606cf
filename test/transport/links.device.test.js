// What device tables do to the links under them.
import {isEmulated} from '../support/helpers/device.js';
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {runPair} from '../support/helpers/device-pair.js';
import {start} from '../support/helpers/processes.js';
import {MiB} from '../support/helpers/tables.js';

// A GPU host may have no openssl, and a real stream that sleeps can hold up the others.
const emulated = isEmulated ? test.serial : test.skip;

emulated('over TLS, device tables go through pinned memory', async (t) => {
  const {producer, consumer} = await runPair(t, {node: optionsFor('tls'), producer: {tables: 6}});
  t.like(consumer, {rows: (6 * MiB) / 4, intact: true, memories: ['device']});
  t.is(producer.peers[0].transport, 'tls');
  for (const {direct, staged} of [producer.peers[0].deviceBytes, consumer.deviceBytes])
    t.true(direct === 0 && staged >= 6 * MiB);
});

emulated('a table that waits for device memory delays no other stream or peer', async (t) => {
  const program = start(t, 'device-stalled', {}, {GPU_EXCHANGE_DEVICE_LIMIT: MiB});
  t.deepEqual(await program.next(), {rows: [MiB / 4, MiB / 4], isStalled: true});
});
