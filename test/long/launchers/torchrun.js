// Under a real torchrun, which scripts/cluster.js names in TORCHRUN.
import test from 'ava';
import {checkLocalMembers, checkMembers, hostOf, MEMBER} from '../../support/helpers/members.js';
import {hostsFor, NODES} from '../../support/helpers/hosts.js';

const torchrun = (...flags) => [process.env.TORCHRUN, '--no-python', '--nproc-per-node', 2, ...flags, ...MEMBER];

test.serial('on one host', async (t) => {
  const {run} = await hostsFor(t, ['node1']);
  checkLocalMembers(t, await run('node1', torchrun()), 2);
});

test.serial("on three hosts, beside torchrun's own port", async (t) => {
  const {run} = await hostsFor(t);
  const runs = await Promise.all(
    NODES.map((name, i) => run(name, torchrun('--nnodes', 3, '--node-rank', i, '--master-addr', '10.0.0.1'))),
  );
  t.deepEqual(
    checkMembers(t, runs, 6).map(({address}) => hostOf(address)),
    [1, 1, 2, 2, 3, 3].map((i) => `10.0.0.${i}`),
  );
});
