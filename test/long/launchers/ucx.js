// Runs beside the exchange tests, to show which UCX those are using. scripts/cluster.js sets the variables.
import {readFileSync, realpathSync} from 'node:fs';
import {dirname, join} from 'node:path';
import test from 'ava';
import {Communicator} from 'gpu-exchange';
import {checkLocalMembers, MEMBER} from '../../support/helpers/members.js';
import {cli, execute} from '../../support/helpers/processes.js';

const libraries = realpathSync(join(process.env.GPU_EXCHANGE_UCX, 'lib'));

test('every UCX library in the process is the chosen one', async (t) => {
  await (await Communicator.create()).close();
  const mapped = readFileSync('/proc/self/maps', 'utf8').match(/\/.*\/libuc[mpst]\.so.*/g);
  t.deepEqual([...new Set(mapped.map(dirname))], [libraries]);
});

test("'system' is whichever the dynamic loader finds", async (t) => {
  const env = {GPU_EXCHANGE_UCX: 'system', LD_LIBRARY_PATH: libraries};
  checkLocalMembers(t, await cli(['run', '-n', 2, '--', ...MEMBER], {env}), 2);
});

test('one that is too old is refused', async (t) => {
  const {stdout} = await execute(MEMBER[0], MEMBER.slice(1), {env: {GPU_EXCHANGE_UCX: process.env.OLD_UCX}});
  const {code, message} = JSON.parse(stdout);
  t.is(code, 'UNSUPPORTED');
  t.regex(message, /is UCX 1\.17\.\d+, but 1\.18 or a later/);
});
