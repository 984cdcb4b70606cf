// Ranks on three hosts that are network namespaces, each with a second interface that leads nowhere.
import {mkdirSync, readdirSync} from 'node:fs';
import {join} from 'node:path';
import {pathToFileURL} from 'node:url';
import test from 'ava';
import {checkMembers, hostOf, MEMBER} from '../../support/helpers/members.js';
import {checkFlights, shuffleFlights} from '../../support/helpers/flights.js';
import {hostsFor, ipOf, NODES} from '../../support/helpers/hosts.js';

const WIRES = NODES.map((_, i) => ipOf(i));
const hostsOf = (members) => members.map(({address}) => hostOf(address));
const place = (rank, size, rendezvous) => ({
  GPU_EXCHANGE_RANK: rank,
  GPU_EXCHANGE_SIZE: size,
  GPU_EXCHANGE_RENDEZVOUS: rendezvous,
});

test.serial('each rank listens on the interface that reaches rank 0', async (t) => {
  const {run} = await hostsFor(t);
  const runs = await Promise.all(NODES.map((name, rank) => run(name, MEMBER, place(rank, 3, '10.0.0.1:7000'))));
  const members = checkMembers(t, runs, 3);
  t.deepEqual(hostsOf(members), WIRES);
  for (const {transports} of members) t.is(transports, 'tcp');
});

test.serial('the ranks of the first host can be reached, though its name means loopback there', async (t) => {
  const {run} = await hostsFor(t);
  const runs = await Promise.all(
    ['node1', ...NODES].map((name, rank) => run(name, MEMBER, place(rank, 4, 'node1:7000'))),
  );
  t.deepEqual(hostsOf(checkMembers(t, runs, 4)), ['node1', 'node1', ...WIRES.slice(1)]);
});

test.serial('ranks meet through a file where no host can look up another by name', async (t) => {
  const {run, folder} = await hostsFor(t, NODES, () => []);
  const file = pathToFileURL(join(folder, 'rendezvous')).href;
  const runs = await Promise.all(
    ['node1', ...NODES].map((name, rank) =>
      run(name, MEMBER, {...place(rank, 4, file), GPU_EXCHANGE_LOCAL_SIZE: rank < 2 ? 2 : 1}),
    ),
  );
  t.deepEqual(
    checkMembers(t, runs, 4)
      .slice(2)
      .map(({first}) => hostOf(first)),
    [WIRES[0], WIRES[0]],
  );
});

test.serial('with the host names and variables that examples/kubernetes.yaml gives its pods', async (t) => {
  const pods = ['shuffle-0', 'shuffle-1', 'shuffle-2'];
  const {run} = await hostsFor(t, pods, (names, self) =>
    names.map((name, i) => `${ipOf(i)} ${name}.ranks.default.svc.cluster.local ${i === self ? name : ''}`),
  );
  const runs = await Promise.all(
    pods.map((pod, i) => run(pod, MEMBER, {JOB_COMPLETION_INDEX: i, GPU_EXCHANGE_SIZE: 3})),
  );
  t.deepEqual(hostsOf(checkMembers(t, runs, 3)), WIRES);
});

test.serial('a derived port that something else holds is passed over', async (t) => {
  const {run} = await hostsFor(t);
  const job = {WORLD_SIZE: 2, LOCAL_WORLD_SIZE: 1, MASTER_ADDR: WIRES[0], MASTER_PORT: 29_500};
  const firstPort = async () => {
    const runs = await Promise.all([0, 1].map((rank) => run(NODES[rank], MEMBER, {...job, RANK: rank})));
    return Number(new URL(checkMembers(t, runs, 2)[0].address).port);
  };
  const port = await firstPort();
  // It accepts connections and says nothing. The shell returns once it listens.
  const squatter = `require("net").createServer((s) => s.on("error", () => {})).listen(${port}, () => console.log())`;
  await run('node1', ['sh', '-c', '("$0" -e "$1" 2>&1 &) | head -n 1', process.execPath, squatter]);
  t.not(await firstPort(), port);
});

test.serial('gpu-exchange shuffle across the hosts', async (t) => {
  const {run, folder} = await hostsFor(t);
  const out = join(folder, 'out');
  const [first, ...others] = await Promise.all(
    NODES.map((name, rank) => run(name, shuffleFlights(out), place(rank, 3, 'node1:7000'))),
  );
  for (const other of others) t.deepEqual(other, {status: 0, stdout: '', stderr: ''});
  await checkFlights(t, first, out, {workers: 3, transport: 'tcp'});
});

test.serial(
  'gpu-exchange shuffle names a host that does not share the output folder, and leaves nothing',
  async (t) => {
    const {run, folder} = await hostsFor(t);
    const parent = join(folder, 'parent');
    mkdirSync(parent);
    t.is((await run('node3', ['mount', '-t', 'tmpfs', 'tmpfs', parent])).status, 0);
    const runs = await Promise.all(
      NODES.map((name, rank) => run(name, shuffleFlights(join(parent, 'out')), place(rank, 3, 'node1:7000'))),
    );
    t.deepEqual(
      runs.map(({status}) => status),
      [1, 1, 1],
    );
    t.regex(
      runs.map(({stderr}) => stderr).join(''),
      /^gpu-exchange: rank 2: the output cannot be written: ENOENT.*\n$/,
    );
    t.deepEqual(readdirSync(parent), []);
  },
);
