// Each set of instructions has kernels of its own, and tables of this size take their fast paths.
import {join} from 'node:path';
import test from 'ava';
import {folderFor, python, runProgram} from '../support/helpers/processes.js';

test('the portable kernels give the rows that pyarrow takes, and every other variant gives the same bytes', async (t) => {
  const folder = folderFor(t);
  const [source, firstRow] = [join(folder, 'source.arrows'), 3];
  await python('kernels.write_table', source);
  async function run(setting, options) {
    const {stdout, stderr} = await runProgram('digest', {source, firstRow, ...options}, {GPU_EXCHANGE_SIMD: setting});
    t.is(stderr, '');
    return JSON.parse(stdout);
  }
  const [portable, avx2, best] = await Promise.all([run('off', {folder}), run('avx2'), run('')]);
  t.is(portable.simd, 'portable');
  t.is(avx2.simd, best.simd === 'portable' ? 'portable' : 'avx2');
  t.deepEqual([avx2.digest, best.digest], [portable.digest, portable.digest]);
  t.deepEqual(await python('kernels.check_pieces', source, join(folder, 'pieces-*'), firstRow), Array(9).fill(true));
  t.log(`the best kernels here are ${best.simd}`);
});
