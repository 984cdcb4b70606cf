import test from 'ava';
import {execute, fromRoot} from '../support/helpers/processes.js';
import {sequence} from '../support/helpers/tables.js';

const SCANNED = 4_000_000;
const ROW_BYTES = 12;
/** The workers' `memoryLimit` and the default `bufferBytes`. */
const BUFFERED_ROWS = ((8 + 64) * 2 ** 20) / ROW_BYTES;

function figuresOf(text) {
  const lines = text.matchAll(/^ +(.+?) +rows=(\d+) bytes=(\d+) peak=(\d+) spilled=(\d+) blocked=(\d+)ms$/gm);
  return Object.fromEntries(
    Array.from(lines, ([, label, ...numbers]) => {
      const [rows, bytes, peak, spilled, blocked] = numbers.map(Number);
      return [label, {rows, bytes, peak, spilled, blocked}];
    }),
  );
}

test.before(async (t) => {
  const {stdout, ...ending} = await execute(process.execPath, [fromRoot('examples/engine/coordinator.js')]);
  t.deepEqual(ending, {status: 0, stderr: ''});
  t.context = {stdout, figures: figuresOf(stdout)};
});

test('consumers that start before their sources sum every row', (t) => {
  const rows = t.context.stdout.match(/\{.*\}/g).map((row) => JSON.parse(row));
  const expected = sequence(10).map((digit) => ({digit, total: 0}));
  for (let value = 0; value < SCANNED; value++) expected[value % 10].total += value;
  t.deepEqual(
    rows.sort((a, b) => a.digit - b.digit),
    expected,
  );
  for (const scan of ['scan.0', 'scan.1']) t.true(t.context.figures[`sum.0.0 from ${scan}`].rows > 0);
});

test('a killed consumer is retried from retained output, and no scan runs again', (t) => {
  const {stdout, figures} = t.context;
  t.deepEqual(stdout.match(/retrying \S+/g), ['retrying sum.1.0']);
  t.is(figures['root from sum.1.0'].rows, 0);
  t.true(figures['root from sum.1.1'].rows > 0);
  t.deepEqual(stdout.match(/scan\S+(?= output)/g), ['scan.0', 'scan.1']);
  for (const scan of ['scan.0', 'scan.1']) {
    const {rows, spilled} = figures[`${scan} output`];
    t.is(rows, SCANNED / 2);
    t.is(figures[`sum.0.0 from ${scan}`].rows + figures[`sum.1.1 from ${scan}`].rows, rows);
    t.true(spilled > 0, 'what is retained does not fit in memory');
  }
});

test('a LIMIT stops the scans upstream, even one that starts after it', (t) => {
  const {stdout, figures} = t.context;
  t.regex(stdout, /LIMIT 1000\n +1000 rows\n/);
  // A task's figures are printed once it has finished, and each of these has 10^15 rows to scan.
  for (const i of sequence(3)) t.true(figures[`endless.${i} output`].rows < 2 * BUFFERED_ROWS);
  t.is(figures['root from endless.2'].rows, 0);
});

test('the figures of EXPLAIN ANALYZE agree on both sides of an exchange', (t) => {
  const {figures} = t.context;
  const total = (labels, figure) => labels.reduce((sum, label) => sum + figures[label][figure], 0);
  const [outputs, inputs] = [
    ['scan.0 output', 'scan.1 output'],
    ['sum.0.0 input', 'sum.1.1 input'],
  ];
  t.is(total(inputs, 'rows'), SCANNED);
  t.is(total(inputs, 'bytes'), total(outputs, 'bytes'));
  t.true(total(inputs, 'bytes') >= SCANNED * ROW_BYTES);
  for (const label of outputs) t.true(figures[label].peak > 0 && figures[label].peak < figures[label].bytes / 2);
  t.true(figures['sum.0.0 input'].blocked > 0);
  for (const sum of ['sum.0.0', 'sum.1.1']) t.is(figures[`root from ${sum}`].rows, figures[`${sum} output`].rows);
});
