// Compiles test/support/cudf-types against the declarations of the real node-rapids. It brings over 100 packages
// and a second apache-arrow, so it is installed in a temporary folder, without the scripts that download its binaries.
import {cpSync, mkdtempSync, rmSync, symlinkSync} from 'node:fs';
import {tmpdir} from 'node:os';
import {join} from 'node:path';
import {root, run} from './lib/run.js';

const CUDF = '@rapidsai/cudf@22.12.1';

const folder = mkdtempSync(join(tmpdir(), 'gpu-exchange-cudf-'));
process.once('exit', () => rmSync(folder, {recursive: true, force: true}));
cpSync(join(root, 'test/support/cudf-types'), folder, {recursive: true});
run('npm', ['install', '--prefix', folder, '--ignore-scripts', '--no-audit', '--prefer-offline', CUDF], {quiet: true});
symlinkSync(root, join(folder, 'node_modules/gpu-exchange'));
run(process.execPath, ['node_modules/typescript/bin/tsc', '--project', folder]);
console.log(`gpu-exchange/cudf agrees with the declarations of ${CUDF}.`);
