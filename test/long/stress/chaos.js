// Most of a run is spent waiting for timeouts, so clusters run side by side. SEED chooses other runs.
import test from 'ava';
import {chaos} from '../../support/helpers/chaos.js';

const CLUSTERS = [
  ['shm', 250],
  ['shm', 250],
  ['tcp', 250],
  ['tcp', 250],
  ['tls', 100],
];

for (const [i, [kind, runs]] of CLUSTERS.entries()) {
  test(`cluster ${i + 1}, ${kind}: ${runs} runs that kill, stop or cancel a party`, (t) =>
    chaos(t, kind, runs, 1000 * (i + 1)));
}
