import {Dictionary, Int8, makeVector, Table, Utf8, vectorFromArray} from 'apache-arrow';
import test from 'ava';
import {concat, PackedTable} from 'gpu-exchange';
import {execute, fromRoot} from '../support/helpers/processes.js';
import {GiB, KiB, MiB, sequence} from '../support/helpers/tables.js';

test('every entry refuses what is past a limit before the work, under a cap on memory', async (t) => {
  const program = [process.execPath, fromRoot('test/support/programs/past-limits.js'), '{}'];
  const capped = `ulimit -d ${(1.5 * GiB) / KiB} && exec "$@"`;
  const {status, stdout, stderr} = await execute('sh', ['-c', capped, 'sh', ...program]);
  t.is(status, 0, stderr);
  const {outcomes, peak} = JSON.parse(stdout);
  t.deepEqual(
    outcomes.filter(({limit, code, message}) => code !== 'LIMIT_EXCEEDED' || !message.includes(limit)),
    [],
  );
  t.true(peak < 600 * MiB, `${peak}`);
});

test('a large concat, which copies its tables only once, converts them and widens their dictionaries', async (t) => {
  const ROWS = 100_000;
  const filler = makeVector(new Float64Array(ROWS).fill(0.5));
  const fillers = Object.fromEntries(sequence(120).map((i) => [`c${i}`, filler]));
  const wordOf = (part, row) => `${part}:${row % 100}`;
  const [first, second, third] = sequence(3).map((part) => {
    const words = sequence(ROWS).map((row) => wordOf(part, row));
    const word = vectorFromArray(words, new Dictionary(new Utf8(), new Int8()));
    return new Table(part === 2 ? {...fillers, word} : {word, ...fillers});
  });
  const packed = await PackedTable.from(second);
  const joining = concat([first, packed, third]);
  packed.free();
  const whole = (await joining).toArrow();
  t.is(whole.numRows, 3 * ROWS);
  t.is(whole.getChild('word').type.indices.bitWidth, 16);
  for (const row of sequence(300).map((i) => i * 1001)) {
    t.is(whole.getChild('word').get(row), wordOf(Math.floor(row / ROWS), row));
    t.is(whole.getChild('c119').get(row), 0.5);
  }
});
