// A short, seeded part of test/long/stress/chaos.js.
import test from 'ava';
import {chaos} from '../support/helpers/chaos.js';

for (const [seed, kind] of ['shm', 'tcp'].entries()) {
  test(`${kind}: whoever is killed, stopped or cancelled, each reader gets every row or a typed error`, (t) =>
    chaos(t, kind, 6, seed));
}
