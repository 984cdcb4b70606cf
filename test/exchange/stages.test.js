// Stages that read each other on one server, under a small budget. Speed follows from the counts that are checked here:
// rows in a table, bodies, and bytes on the wire.
import {makeVector, Table} from 'apache-arrow';
import test from 'ava';
import fc from 'fast-check';
import {Communicator, ExchangeClient, ExchangeServer, hash} from 'gpu-exchange';
import {writeAll} from '../support/helpers/exchange.js';
import {KiB, MiB, sequence} from '../support/helpers/tables.js';
import {recordMessages} from '../support/helpers/wire.js';

const [ROWS, ROW_BYTES] = [2 ** 20, 8];

/** For each stage, the stages that it reads. One that reads none is a scan, and the last is read by the test. */
const PLANS = {
  'a chain of two': [[], [0]],
  'a chain of four': [[], [0], [1], [2]],
  'a diamond': [[], [0], [0], [1, 2]],
  'a join': [[], [], [0, 1]],
  'a join of chains': [[], [0], [], [2], [1, 3]],
};

const settings = fc.record({
  memoryLimit: fc.constantFrom(2 * MiB, 4 * MiB, 8 * MiB),
  partitions: fc.constantFrom(2, 8, 24),
  batchRows: fc.constantFrom(512, 8192, 262_144),
  spill: fc.constantFrom(false, {}),
  seed: fc.nat(1000),
});

function* scan(first, end, batchRows) {
  for (let start = first; start < end; start += batchRows) {
    const ids = Int32Array.from({length: batchRows}, (_, row) => start + row);
    yield new Table({id: makeVector(ids), negated: makeVector(ids.map((id) => -id))});
  }
}

async function run(plan, {memoryLimit, spill, partitions, batchRows, seed}) {
  const [producer, consumer] = await Promise.all([0, 1].map(() => Communicator.create({transport: 'shm'})));
  try {
    const server = new ExchangeServer(producer, {memoryLimit, spill});
    const outputs = plan.map((_, stage) =>
      server.createOutput({taskId: `${stage}`, partitioning: hash(['id'], partitions, {seed: seed + stage})}),
    );
    const read = (stage, partition) =>
      new ExchangeClient(consumer, {
        partition,
        sources: [{address: producer.address, taskId: `${stage}`}],
        bufferBytes: 512 * KiB,
      });
    const readersOf = (stage) => sequence(plan.length).filter((reader) => plan[reader].includes(stage));
    const scans = sequence(plan.length).filter((stage) => plan[stage].length === 0);

    // Stages that read the same one divide its partitions between them. Each partition has a loop of its own.
    const feed = async (stage) => {
      const streams = plan[stage].flatMap((input) =>
        sequence(partitions)
          .filter((p) => readersOf(input)[p % readersOf(input).length] === stage)
          .map((p) => read(input, p)),
      );
      await Promise.all(
        streams.map(async (stream) => {
          for await (const table of stream) await outputs[stage].write(table).finally(() => table.free());
        }),
      );
      await outputs[stage].end();
    };
    const writing = plan.map((inputs, stage) => {
      const [share, place] = [ROWS / scans.length, scans.indexOf(stage)];
      return inputs.length > 0
        ? feed(stage)
        : writeAll(outputs[stage], [...scan(place * share, (place + 1) * share, batchRows)]);
    });
    const seen = new Uint8Array(ROWS);
    const reading = sequence(partitions).map(async (partition) => {
      for await (const table of read(plan.length - 1, partition)) {
        const [ids, negated] = table.toArrow().data.children.map(({values}) => values);
        for (let row = 0; row < ids.length; row++) seen[ids[row]] += ids[row] + negated[row] === 0 ? 1 : 2;
        table.free();
      }
    });
    await Promise.all([...writing, ...reading, ...outputs.map((output) => output.delivered())]);
    return {
      isWhole: seen.every((count) => count === 1),
      stages: outputs.map((output) => output.stats()),
      wireBytes: producer.stats().peers[0].bytesSent,
    };
  } finally {
    await Promise.all([consumer, producer].map((node) => node.close({timeout: 0})));
  }
}

for (const [i, [name, plan]] of Object.entries(PLANS).entries()) {
  test.serial(`${name}: every stage keeps making large tables, which travel in few bodies`, async (t) => {
    const messages = recordMessages(t);
    const property = fc.asyncProperty(settings, async (setting) => {
      messages.clear();
      const {isWhole, stages, wireBytes} = await run(plan, setting);
      t.true(isWhole);
      // A stage is sure of runs of half its share. Pauses in its input flush some sooner, hence the margin.
      const leastBytes = setting.memoryLimit / (2 * plan.length) / 2 / setting.partitions / 16;
      const bytes = stages.reduce((total, {rows}) => total + rows * ROW_BYTES, 0);
      const bodies = messages.ofType('body').length;
      const context = JSON.stringify({...setting, bodies, wireBytes, tables: stages.map(({tables}) => tables)});
      for (const {rows, tables} of stages) t.true(rows / tables >= leastBytes / ROW_BYTES, context);
      t.true(bodies <= bytes / leastBytes, context);
      t.true(wireBytes <= bytes * 1.1, context);
    });
    await fc.assert(property, {seed: 14 + i, numRuns: 4, endOnFailure: true, includeErrorInReport: true});
  });
}
