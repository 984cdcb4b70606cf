// Reading UCX's account of a trial. links.device.test.js has whole trials.
import test from 'ava';
import {directFrom} from '../../dist/internals.js';

const line = (operation, protocol) =>
  `{cpml|proto|init|rk_use} ${operation} from host memory length 262144 ${protocol} 6560.9 MB/s 38.10 us`;

// UCX 1.22 gave these three for host memory, which has the same protocols as device memory.
const READ = line('tag_send', 'rendezvous zero-copy read from remote cma/memory');
const WRITTEN = line('rndv_send', 'zero-copy flushed write to remote cma/memory');
const COPIED = line('rndv_send', 'fragmented copy-in copy-out sysv/memory');

test("only a read or a write of the peer's own memory is direct", (t) => {
  for (const report of [READ, WRITTEN, WRITTEN.replace('flushed ', '')]) t.is(directFrom([8], report), 8, report);
  for (const report of [
    COPIED,
    line('rndv_send', 'zero-copy rc_mlx5/mlx5_0:1'),
    line('rndv_send', 'pipeline cuda_copy, fenced write to remote, frag host rc_mlx5/mlx5_0:1'),
    line('tag_send', 'eager zero-copy copy-out rc_mlx5/mlx5_0:1'),
    '<no debug info>',
    '',
  ]) {
    t.is(directFrom([8], report), undefined, report);
  }
});

test('a link is direct from the size above the last one that was copied', (t) => {
  const from = (...lines) => directFrom([1, 2, 3], lines.join('\n'));
  t.is(from(READ, WRITTEN, READ), 1);
  t.is(from(COPIED, READ, READ), 2);
  t.is(from(READ, COPIED, READ), 3);
  t.is(from(READ, READ, COPIED), undefined);
  t.is(from(READ, READ), undefined);
});
