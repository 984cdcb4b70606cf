import {FLIGHTS, CLI, python} from './processes.js';

export const shuffleFlights = (out) => [
  process.execPath,
  CLI,
  'shuffle',
  FLIGHTS,
  '--by',
  'origin',
  '--partitions',
  8,
  '--out',
  out,
  '--json',
];

/** There must be one summary, which pyarrow bears out. */
export async function checkFlights(t, {status, stdout, stderr}, out, expected) {
  t.is(status, 0, stderr);
  const summary = JSON.parse(stdout);
  t.like(summary, {rows: 3_000_000, ...expected});
  t.deepEqual(
    summary.partitions.map(({rows}) => rows),
    await python('judge.check_flights', FLIGHTS, out),
  );
}
