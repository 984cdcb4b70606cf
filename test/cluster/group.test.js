import {writeFileSync} from 'node:fs';
import {fileURLToPath} from 'node:url';
import test from 'ava';
import {broadcast, Group, hash, partition, roundRobin, single} from 'gpu-exchange';
import {Meetings, Routes} from '../../dist/internals.js';
import {hasSettled, reasonOf, unusedPort} from '../support/helpers/exchange.js';
import {groupFor, rendezvousFor} from '../support/helpers/group.js';
import {cli, fromRoot, runProgram, start} from '../support/helpers/processes.js';
import {collect, idsOf, idsOnly, MiB, numbered, readIds, sequence} from '../support/helpers/tables.js';

const ascending = (ids) => ids.toSorted((a, b) => a - b);

const freedAddress = async () => `ucx://127.0.0.1:${await unusedPort()}`;

test('without a launcher, a group has one rank', async (t) => {
  const group = await Group.join();
  t.like(group, {rank: 0, size: 1, addresses: [group.node.address]});
  t.deepEqual(ascending(await readIds(group.shuffle(numbered(50), hash(['id'], 4)))), sequence(50));
  await group.close();
  t.throws(() => group.shuffle([], single()), {code: 'CLOSED'});
});

for (const transport of ['shm', 'network']) {
  test(`${transport}: partition p goes to rank p % size, and a rank without input learns the schema`, async (t) => {
    const ranks = await groupFor(t, 3, {transport});
    const partitioning = hash(['id'], 8);
    const streams = ranks.map((group, rank) =>
      group.shuffle(rank < 2 ? numbered(5000, rank * 5000) : [], partitioning),
    );
    const received = await Promise.all(streams.map(collect));
    for (const expected of await partition(numbered(10_000), partitioning)) {
      const p = expected.partition;
      t.deepEqual(ascending(idsOf(received[p % 3].filter((table) => table.partition === p))), idsOf(expected));
    }
    t.is(idsOf(received.flat()).length, 10_000);
    t.deepEqual((await streams[2].schema()).names, ['id', 'name']);
    for (const group of ranks) {
      t.deepEqual(
        group.addresses,
        ranks.map(({node}) => node.address),
      );
      t.is(group.node.stats().peers.length, 3);
    }
  });
}

test('ranks meet at a host and port, or through a file that an earlier job left', async (t) => {
  const stale = rendezvousFor(t);
  writeFileSync(fileURLToPath(stale), await freedAddress());
  for (const rendezvous of [(await freedAddress()).replace('ucx://', ''), stale]) {
    const ranks = await groupFor(t, 2, {rendezvous});
    const gathered = await Promise.all(ranks.map((group) => readIds(group.allGather(numbered(2, group.rank * 2)))));
    t.deepEqual(gathered.map(ascending), [sequence(4), sequence(4)]);
  }
});

test('200 shuffles under one id do not mix, though one rank lags behind them all', async (t) => {
  const [eager, lagging] = await groupFor(t, 2);
  const call = (group, i) => readIds(group.shuffle(numbered(4, i * 8 + group.rank * 4), roundRobin(2), {id: 'stage'}));
  const ahead = sequence(200).map((i) => call(eager, i));
  for (const i of sequence(200)) {
    t.deepEqual(
      ascending(await call(lagging, i)),
      [1, 3, 5, 7].map((id) => id + i * 8),
    );
    t.deepEqual(
      ascending(await ahead[i]),
      [0, 2, 4, 6].map((id) => id + i * 8),
    );
  }
});

test('calls with different ids meet in any order, and a barrier waits for the last rank', async (t) => {
  const [a, b] = await groupFor(t, 2);
  const calls = [
    [a, 'x', 0],
    [a, 'y', 10],
    [b, 'y', 11],
    [b, 'x', 1],
  ].map(([group, id, first]) => readIds(group.shuffle(numbered(1, first), broadcast(2), {id})));
  const barrier = a.barrier();
  t.deepEqual((await Promise.all(calls)).map(ascending), [
    [0, 1],
    [10, 11],
    [10, 11],
    [0, 1],
  ]);
  t.false(await hasSettled(barrier));
  await Promise.all([barrier, b.barrier()]);
});

test('a rank that never reads, and closes at once, still sends all its input', async (t) => {
  const [reader, quitter] = await groupFor(t, 2, {memoryLimit: 2 * MiB});
  quitter.shuffle(idsOnly(16 * MiB), roundRobin(2));
  const closing = quitter.close();
  t.is((await readIds(reader.shuffle(idsOnly(8 * MiB), roundRobin(2)))).length, 3 * MiB);
  await closing;
});

test('an input that throws, or calls that differ, fail that call on every rank, and no other call', async (t) => {
  const [a, b] = await groupFor(t, 2);
  const error = new Error('bad scan');
  function* failing() {
    yield numbered(5);
    throw error;
  }
  t.is(await reasonOf(collect(a.shuffle(failing(), roundRobin(2)))), error);
  await t.throwsAsync(collect(b.shuffle(numbered(5), roundRobin(2))), {code: 'ABORTED', message: /rank 0 .*bad scan/});

  const differing = [a.shuffle(numbered(5), hash(['id'], 2)), b.shuffle(numbered(5), hash(['id'], 4))];
  await Promise.all(differing.map((stream) => t.throwsAsync(collect(stream), {code: 'SCHEMA_MISMATCH'})));
  await Promise.all([a.barrier(), b.barrier()]);
  await Promise.all([a.close(), b.close()]);
});

test('a rank that leaves without making a call fails it on the others', async (t) => {
  const [a, b] = await groupFor(t, 2);
  const waiting = reasonOf(collect(a.shuffle(numbered(5), roundRobin(2))));
  await b.close();
  t.like(await waiting, {code: 'PEER_LOST', peer: b.node.address});
  await t.throwsAsync(a.barrier(), {code: 'PEER_LOST', message: /rank 1/});
  await a.close();
});

test('ranks whose calls have different ids can still close', async (t) => {
  const [a, b] = await groupFor(t, 2);
  a.shuffle(numbered(5), roundRobin(2), {id: 'a'});
  const closing = a.close();
  await t.throwsAsync(collect(b.shuffle(numbered(5), roundRobin(2), {id: 'b'})), {
    code: 'PEER_LOST',
    message: /rank 0/,
  });
  await Promise.all([closing, b.close()]);
});

test('a call that one rank gets wrong fails on the others, and the next calls still meet', async (t) => {
  const [a, b] = await groupFor(t, 2);
  t.throws(() => a.shuffle(numbered(5), 'by id'), {code: 'INVALID_ARGUMENT'});
  await t.throwsAsync(collect(b.shuffle(numbered(5), roundRobin(2))), {code: 'ABORTED', message: /partitioning/});
  const gathered = await Promise.all([a, b].map((group) => readIds(group.allGather(numbered(1, group.rank)))));
  t.deepEqual(gathered.map(ascending), [
    [0, 1],
    [0, 1],
  ]);
  await Promise.all([a.close(), b.close()]);
});

test('a late rank hears what became of each call, and an id that was forgotten can be used again', async (t) => {
  const ranks = await groupFor(t, 3);
  const [a, b, late] = ranks;
  const gather = (group, first) => readIds(group.allGather(numbered(1, first + group.rank), {id: 'again'}));
  for (const round of sequence(3)) {
    const signal = AbortSignal.abort(`round ${round}`);
    await Promise.all([a, b].map((group) => reasonOf(collect(group.sort(numbered(5), ['id'], {id: 'again', signal})))));
    const ahead = [a, b].map((group) => gather(group, round * 3));
    // Their calls have reached it once this one has.
    await Promise.all(ranks.map((group) => group.barrier()));
    await t.throwsAsync(collect(late.sort(numbered(5), ['id'], {id: 'again'})), {
      code: 'ABORTED',
      message: new RegExp(`round ${round}`),
    });
    for (const ids of await Promise.all([...ahead, gather(late, round * 3)]))
      t.deepEqual(ascending(ids), sequence(3, round * 3));
  }
  await Promise.all(ranks.map((group) => group.close()));
});

test('a sort that meets another call leaves nothing for the next sort with its id', async (t) => {
  const [a, b] = await groupFor(t, 2);
  const sort = (group) => readIds(group.sort(numbered(2, 2 - group.rank * 2), ['id'], {id: 'x'}));
  const differing = [sort(a), collect(b.allGather(numbered(1), {id: 'x'}))];
  await Promise.all(differing.map((call) => t.throwsAsync(call, {code: 'SCHEMA_MISMATCH'})));
  t.deepEqual((await Promise.all([a, b].map(sort))).flat(), sequence(4));
  t.throws(() => b.sort(numbered(1), [], {id: 'x'}), {code: 'INVALID_ARGUMENT'});
  await t.throwsAsync(sort(a), {code: 'ABORTED'});
  t.deepEqual((await Promise.all([a, b].map(sort))).flat(), sequence(4));
  await Promise.all([a.close(), b.close()]);
});

test('calls and their ids are forgotten, whether they succeed, fail, differ, or lack a rank that has left', async (t) => {
  const {stdout, stderr} = await runProgram('many-calls', {rendezvous: rendezvousFor(t)});
  t.is(stderr, '');
  for (const [kind, idsKept] of Object.entries(JSON.parse(stdout))) t.true(idsKept < 0.25, `${kind}: ${idsKept}`);
});

test('a rank can be only so many calls ahead of another', (t) => {
  const meetings = new Meetings(new Routes(), 0, 2);
  for (let i = 0; i < 262_144; i++) meetings.enter(undefined, `${i}`);
  t.throws(() => meetings.enter('any', '1/any'), {code: 'LIMIT_EXCEEDED', message: /262144 calls ahead/});
});

test('a killed rank is named by the others, which then close', async (t) => {
  const rendezvous = rendezvousFor(t);
  const ranks = sequence(3).map((rank) => start(t, 'rank', {rank, size: 3, rendezvous, memoryLimit: 16 * MiB}));
  await Promise.all(ranks.map((rank) => rank.next()));
  ranks[1].child.kill('SIGKILL');
  for (const survivor of [ranks[0], ranks[2]]) {
    const {code, message} = await survivor.next();
    t.is(code, 'PEER_LOST');
    t.regex(message, /rank 1 at ucx:/);
    t.is(await survivor.exited, 0);
  }
});

test('joining fails clearly', async (t) => {
  const rendezvous = rendezvousFor(t);
  await t.throwsAsync(Group.join({rank: 2, size: 2, rendezvous}), {code: 'INVALID_ARGUMENT', message: /rank/});
  await t.throwsAsync(Group.join({rank: 0, size: 2}), {code: 'INVALID_ARGUMENT', message: /rendezvous/});
  t.is(
    (await reasonOf(Group.join({rank: 1, size: 2, rendezvous, signal: AbortSignal.timeout(20)}))).name,
    'TimeoutError',
  );
  const joins = [Group.join({rank: 0, size: 2, rendezvous}), Group.join({rank: 1, size: 3, rendezvous})];
  await Promise.all(joins.map((joining) => t.throwsAsync(joining, {code: 'INVALID_ARGUMENT', message: /size of 3/})));
});

test('gpu-exchange run starts the ranks of a group', async (t) => {
  const {status, stdout} = await cli(['run', '-n', 3, '--', process.execPath, fromRoot('examples/group.js')]);
  t.is(status, 0);
  const lines = stdout.trim().split('\n').sort();
  t.deepEqual(
    lines.map((line) => line.slice(0, 6)),
    ['rank 0', 'rank 1', 'rank 2'],
  );
  t.is(
    lines.reduce((rows, line) => rows + Number(/(\d+) rows/.exec(line)[1]), 0),
    300_000,
  );
});

test('gpu-exchange run stops the other ranks when one fails, and passes its status on', async (t) => {
  const script = 'process.env.GPU_EXCHANGE_RANK === "1" ? process.exit(7) : setInterval(() => {}, 1000)';
  t.like(await cli(['run', '-n', 3, '--', process.execPath, '-e', script]), {
    status: 7,
    stderr: 'gpu-exchange: rank 1 exited with status 7\n',
  });
  t.like(await cli(['run', '-n', 2, '--', 'no-such-program']), {
    status: 127,
    stderr: 'gpu-exchange: no-such-program could not be started: no such program\n',
  });
});
