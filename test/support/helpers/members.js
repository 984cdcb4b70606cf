import {fromRoot} from './processes.js';
import {sequence} from './tables.js';

export const MEMBER = [process.execPath, fromRoot('test/support/programs/member.js')];

export const hostOf = (address) => new URL(address).hostname;

/** Checks that the runs of programs/member.js made one group of `size` and lost no row. Returns the ranks in order. */
export function checkMembers(t, runs, size) {
  const output = [runs]
    .flat()
    .map(({stdout, stderr}) => stdout + stderr)
    .join('');
  for (const {status} of [runs].flat()) t.is(status, 0, output);
  const members = (output.match(/^{.*}$/gm) ?? []).map((line) => JSON.parse(line)).sort((a, b) => a.rank - b.rank);
  t.deepEqual(
    members.map((member) => [member.rank, member.size]),
    sequence(size).map((rank) => [rank, size]),
    output,
  );
  const rows = 100_000 * size;
  t.is(
    members.reduce((total, {sum}) => total + sum, 0),
    (rows * (rows - 1)) / 2,
  );
  return members;
}

/** The same, for a job on one host. */
export function checkLocalMembers(t, runs, size) {
  for (const {address, transports} of checkMembers(t, runs, size)) {
    t.deepEqual([hostOf(address), transports], ['127.0.0.1', size > 1 ? 'shm' : '']);
  }
}
