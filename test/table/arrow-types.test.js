// Every Arrow type, as judged by pyarrow.
import {existsSync, readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import {Field, Null, Schema, Table, tableFromIPC} from 'apache-arrow';
import test from 'ava';
import {concat, hash, partition, roundRobin, toIPCStream} from 'gpu-exchange';
import {exchangeFor, writeAll} from '../support/helpers/exchange.js';
import {folderFor, python} from '../support/helpers/processes.js';
import {Results} from '../support/helpers/results.js';
import {collect, sequence} from '../support/helpers/tables.js';

const CASES = 150;

async function throughExchange({output, read}, results, entry, input, partitioning, format) {
  const taskId = `${entry.path} ${entry.route}`;
  await writeAll(output({taskId, partitioning}), input);
  await results.add(
    entry,
    sequence(partitioning.count).map((p) => read({taskId, partition: p})),
    format,
  );
}

for (const seed of [1, 2]) {
  test(`random schemas, slices and keys keep every value, in order, in the right partition (seed ${seed})`, async (t) => {
    const [results, exchange] = [new Results(t), await exchangeFor(t, {transport: 'shm'})];
    const cases = await python('random_tables.write_cases', folderFor(t), seed, CASES);
    for (const {path, compressed, keys, count, start, end, ...rest} of cases) {
      const entry = {path, keys, seed: rest.seed};
      const partitioning = keys.length > 0 ? hash(keys, count, {seed: rest.seed}) : roundRobin(count);
      const bytes = readFileSync(path);
      await results.add({...entry, route: 'bytes'}, await partition(bytes, partitioning));
      await throughExchange(
        exchange,
        results,
        {...entry, route: 'exchange'},
        bytes,
        partitioning,
        seed === 1 ? 'file' : 'stream',
      );
      // Out through toArrow(), and in again as apache-arrow's own objects.
      const whole = await concat(bytes);
      const table = compressed ? whole.toArrow() : tableFromIPC(bytes);
      await results.add(
        {...entry, route: 'sliced', start, end},
        await partition(table.slice(start, end), partitioning),
      );
      await results.add({path, route: 'concat'}, [await concat(whole.toArrow())]);
    }
    t.is(await results.judge(), CASES * 4);
  });
}

// Arrow's integration files are not part of this repository.
const GOLD = join(process.env.TEST_DATA ?? '/nonexistent', 'arrow');
const REFUSED = [
  [/bigendian/, /field "f0" is big-endian/],
  [/list_view/, /field "lv" is a list view/],
  [/run_end_encoded/, /field "ree16_int32" is run-end encoded/],
  [/duplicate_fieldnames|0\.17\.1.generated_union/, /field "(ints|sparse)" appears twice/],
];

(existsSync(GOLD) ? test : test.skip)("Arrow's integration files survive, or are refused by field", async (t) => {
  const [results, exchange] = [new Results(t), await exchangeFor(t, {transport: 'network'})];
  let survivors = 0;
  for (const name of readdirSync(GOLD, {recursive: true}).filter((entry) => entry.includes('generated_'))) {
    const path = join(GOLD, name);
    const bytes = readFileSync(path);
    const [, message] = REFUSED.find(([pattern]) => pattern.test(name)) ?? [];
    if (message) {
      await t.throwsAsync(partition(bytes, roundRobin(3)), {code: 'UNSUPPORTED', message});
      continue;
    }
    survivors++;
    await results.add({path, route: 'partition'}, await partition(bytes, roundRobin(3)));
    const file = Buffer.concat(await collect(toIPCStream(bytes, {format: 'file'})));
    await throughExchange(exchange, results, {path, route: 'exchange'}, file, roundRobin(2), 'file');
  }
  t.true(survivors > 50);
  t.is(await results.judge(), survivors * 2);
});

test('a schema with too many fields is refused', (t) => {
  const fields = Array.from({length: 65_537}, (_, i) => new Field(`${i}`, new Null()));
  return t.throwsAsync(concat(new Table(new Schema(fields))), {code: 'LIMIT_EXCEEDED', message: /65536 fields/});
});
