// Runs every file in test/long/stress, one at a time. Arguments that name files select those; others go to ava.
import {readdirSync} from 'node:fs';
import {join} from 'node:path';
import {root, run} from './lib/run.js';

const args = process.argv.slice(2);
const all = readdirSync(join(root, 'test/long/stress'))
  .filter((name) => name.endsWith('.js'))
  .map((name) => `test/long/stress/${name}`);
const files = args.some((arg) => all.includes(arg)) ? [] : all;
run(process.execPath, ['scripts/test.js', '--concurrency=1', '--timeout=60m', ...files, ...args]);
