// Ten minutes of long streams, short tasks, and peers that come and go, against processes that stay.
import test from 'ava';
import {optionsFor} from '../../support/helpers/certificates.js';
import {ENDLESS, Party, ROWS, startTask, transfer} from '../../support/helpers/party.js';
import {GiB, MiB} from '../../support/helpers/tables.js';

const DURATION = 600_000;
/** Pools, heaps and compiled code reach their size in this part of the time. */
const WARM_UP = 0.2;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

for (const kind of ['shm', 'tcp', 'tls']) {
  test(`${kind}: memory stays flat for ten minutes`, async (t) => {
    const options = optionsFor(kind);
    const [producer, consumer, visitor] = await Promise.all([0, 1, 2].map(() => Party.open(t, options)));
    await transfer(producer, consumer, 'first');
    const stayers = Object.entries({producer, consumer});
    const baselines = await Promise.all([producer.baseline(), consumer.baseline()]);
    const samples = [];
    let round = 0;
    for (const start = performance.now(); performance.now() - start < DURATION; round++) {
      const taskId = `long ${round}`;
      const [, rows] = await Promise.all([
        producer.ask('serve', {taskId, tables: 100}),
        consumer.ask('read', {taskId, addresses: [producer.address], dispose: round % 2 === 0}),
      ]);
      t.deepEqual(rows, [100 * ROWS]);
      t.is(await transfer(consumer, producer, `short ${round}`, 1), ROWS);

      const {serving} = await startTask(producer, visitor, {taskId: `cut short ${round}`, ...ENDLESS});
      await visitor.ask('close', {timeout: 0});
      await serving;
      await visitor.open(options);
      if (performance.now() - start > WARM_UP * DURATION)
        samples.push(await Promise.all(stayers.map(([, party]) => party.ask('memory'))));
    }

    t.log(`${round} rounds, ${Math.round((round * 100 * MiB) / GiB)} GiB`);
    const quarter = Math.ceil(samples.length / 4);
    for (const [i, [name, party]] of stayers.entries()) {
      for (const [measure, allowance] of Object.entries({resident: 24, heap: 8})) {
        const [early, late] = [samples.slice(0, quarter), samples.slice(-quarter)].map((part) =>
          median(part.map((sample) => sample[i][measure] / MiB)),
        );
        t.log(`${name}, ${measure}: ${early.toFixed(1)} MiB, then ${late.toFixed(1)}`);
        t.true(late - early < allowance);
      }
      t.deepEqual(await party.settledAt(baselines[i]), baselines[i]);
      t.is(party.stderr, '');
    }
  });
}
