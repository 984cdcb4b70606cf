// Checks types, style and formatting in every language. With --fix, rewrites the formatting instead.
import {execFile} from 'node:child_process';
import {readdirSync} from 'node:fs';
import {availableParallelism} from 'node:os';
import {join} from 'node:path';
import {promisify} from 'node:util';
import PQueue from 'p-queue';
import {fail, root, run} from './lib/run.js';
import {wheels} from './lib/wheels.js';

const fix = process.argv.includes('--fix');
const tools = wheels('lint');
const nativeFiles = readdirSync(join(root, 'native'), {recursive: true})
  .filter((name) => /\.([ch]pp|cuh?)$/.test(name))
  .map((name) => join('native', name));

run('node_modules/.bin/prettier', [fix ? '--write' : '--check', '--log-level=warn', '.']);
run(join(tools, 'clang_format/data/bin/clang-format'), [
  ...(fix ? ['-i'] : ['--dry-run', '--Werror']),
  ...nativeFiles,
  'examples/libcudf/addon.cpp',
]);

run(process.execPath, ['scripts/api.js', ...(fix ? [] : ['--check'])]);

if (!fix) {
  run('node_modules/.bin/tsc', ['--noEmit']);
  run('node_modules/.bin/eslint', ['--max-warnings=0', '.']);

  const tidy = (file) => () =>
    promisify(execFile)(join(tools, 'clang_tidy/data/bin/clang-tidy'), ['--quiet', '-p', 'build/cmake', file], {
      cwd: root,
    })
      .then(() => '')
      .catch((error) => error.stdout || error.message);
  const queue = new PQueue({concurrency: availableParallelism()});
  const findings = (await queue.addAll(nativeFiles.filter((file) => file.endsWith('.cpp')).map(tidy))).join('');
  if (findings) fail(`clang-tidy found problems:\n${findings}`);
  console.log('Types, lint and formatting are clean.');
}
