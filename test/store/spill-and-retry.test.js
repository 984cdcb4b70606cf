// Spilling, retained outputs and retries together, on a fake link that delays and reorders everything.
import test from 'ava';
import fc from 'fast-check';
import {arbitrary, broadcast, ExchangeClient, partition, roundRobin, single} from 'gpu-exchange';
import {addon, collectAll} from '../../dist/internals.js';
import {until} from '../support/helpers/exchange.js';
import {dawdle, withCluster} from '../support/helpers/fake-cluster.js';
import {randomFrom} from '../support/helpers/fake-network.js';
import {folderFor} from '../support/helpers/processes.js';
import {spillFiles} from '../support/helpers/spill.js';
import {idsOf, KiB, numbered, sequence} from '../support/helpers/tables.js';

const RUNS = Number(process.env.TEST_SIMULATION_RUNS ?? 500);
const KINDS = {roundRobin, broadcast, arbitrary};

// The spiller's ticks run fast, so that readers are taken for stalled at any moment, rightly or not.
const {setInterval} = globalThis;
globalThis.setInterval = (action, time) => setInterval(action, time === 125 ? 1 : time);

const scenario = fc.record({
  seed: fc.nat(),
  producers: fc.integer({min: 1, max: 2}),
  kind: fc.constantFrom(...Object.keys(KINDS)),
  count: fc.integer({min: 1, max: 3}),
  writes: fc.array(fc.nat(40), {maxLength: 4}),
  // One byte admits one table at a time.
  memoryLimit: fc.constantFrom(1, 4 * KiB, 16 * KiB),
  bufferBytes: fc.constantFrom(1, 4 * KiB),
  retain: fc.boolean(),
  /** Whether the first attempt of producer 0 aborts. */
  crashes: fc.boolean(),
  reading: fc.constantFrom('at once', 'one by one', 'opened at once, but one by one', 'after the writes'),
});

const rowsOf = ({writes}) => writes.reduce((total, rows) => total + rows, 0);

async function produce(plan, output, first, random) {
  for (const rows of plan.writes) {
    await dawdle(random);
    await output.write(numbered(rows, (first += rows) - rows));
  }
}

async function simulate(t, plan, {consumer, servers, sources}) {
  const random = randomFrom(plan.seed + 1);
  const partitioning = KINDS[plan.kind](plan.count);
  const create = (i, taskId) => servers[i].createOutput({taskId, partitioning, retain: plan.retain});
  const outputs = sources.map((_, i) => create(i, 'task'));
  const doomed = plan.crashes ? create(0, 'doomed') : undefined;
  const crashing = doomed && produce(plan, doomed, 5000, random).then(() => doomed.abort());
  const writing = outputs.map((output, i) => produce(plan, output, i * 1000, random).then(() => output.end()));

  const open = (p) => {
    const attempts = sources.map((source, i) => (doomed && i === 0 ? {...source, taskId: 'doomed'} : source));
    const client = new ExchangeClient(consumer, {
      bufferBytes: plan.bufferBytes,
      partition: p,
      sources: attempts,
      retry: () => sources[0],
    });
    // Nothing is taken before the crash has been heard of, or there could be no retry.
    return {client, ready: until(() => !doomed || client.stats().sources.length > sources.length)};
  };
  let restarts = 0;
  const readAll = async (p, {client, ready} = open(p)) => {
    const ids = [];
    await ready;
    for await (const table of client) {
      ids.push(...idsOf(table));
      await dawdle(random);
      // The consumer starts again, either after leaving or beside its former self.
      if (plan.retain && random() < 0.1 && restarts++ < 3)
        return random() < 0.5 ? client.close().then(() => readAll(p)) : readAll(p);
    }
    return ids;
  };

  const partitions = sequence(plan.count);
  const opened = plan.reading.startsWith('opened') ? partitions.map(open) : [];
  if (plan.reading === 'after the writes') await Promise.all(writing);
  const results = plan.reading === 'at once' ? await Promise.all(partitions.map((p) => readAll(p))) : [];
  for (const p of partitions.slice(results.length)) results.push(await readAll(p, opened[p]));
  await Promise.all([crashing, ...writing, ...outputs.map((output) => output.delivered())]);

  for (const i of sources.keys()) {
    const shares = results.map((ids) => ids.filter((id) => Math.floor(id / 1000) === i));
    const pieces = await partition(
      numbered(rowsOf(plan), i * 1000),
      plan.kind === 'arbitrary' ? single() : partitioning,
    );
    t.deepEqual(plan.kind === 'arbitrary' ? [shares.flat().sort((a, b) => a - b)] : shares, pieces.map(idsOf));
  }
  t.false(results.flat().some((id) => id >= 5000));
  for (const server of servers) server.release('task');
  await until(() => outputs.every((output) => output.stats().bufferedBytes === 0));
  return outputs.some((output) => output.stats().spilledBytes > 0);
}

test('every row arrives once and in order, however it was spilled, retained and retried', async (t) => {
  const directory = folderFor(t);
  let spilled = 0;
  const property = fc.asyncProperty(scenario, async (plan) => {
    spilled += await withCluster({...plan, spill: {directory}}, (cluster) => simulate(t, plan, cluster));
  });
  await fc.assert(property, {seed: 6, numRuns: RUNS, includeErrorInReport: true, timeout: 20_000, endOnFailure: true});
  t.true(spilled > RUNS / 5, `only ${spilled} runs spilled`);
  await until(() => spillFiles(directory).length === 0);
  await until(() => collectAll().then(() => addon().poolUsage().inUse === 0));
});
