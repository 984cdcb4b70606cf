// UCX's own benchmark between two processes on this machine: the limit for tables that are packed already.
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {readFileSync} from 'node:fs';
import {createServer} from 'node:net';
import {ucxSettings} from '../dist/internals.js';
import {until} from '../test/support/helpers/exchange.js';
import {execute, fromRoot} from '../test/support/helpers/processes.js';

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const {port} = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Asks the kernel, since the server would take a probe for its client. */
function isListening(port) {
  const entry = new RegExp(`:${port.toString(16).padStart(4, '0')} \\S+ 0A `, 'i');
  return entry.test(readFileSync('/proc/net/tcp', 'utf8'));
}

/** Gives seconds, with our own settings. `memory` is 'host' or 'cuda'. */
export async function perftest(tableBytes, tables, memory) {
  const settings = Object.entries(ucxSettings({kind: 'sysv'}, memory === 'cuda')).map(([name, value]) => [
    `UCX_${name}`,
    value,
  ]);
  const env = {
    ...process.env,
    ...Object.fromEntries(settings),
    // It would put its two processes on different GPUs, where ours share the first.
    CUDA_VISIBLE_DEVICES: (process.env.CUDA_VISIBLE_DEVICES ?? '0').split(',')[0],
    UCX_MODULE_DIR: fromRoot('build/test/gpu'),
    LD_LIBRARY_PATH: [
      fromRoot('build/test/gpu'),
      fromRoot('build/native/libucx/lib'),
      fromRoot('build/native/libucx_cu13.libs'),
      process.env.LD_LIBRARY_PATH ?? [],
    ]
      .flat()
      .join(':'),
  };
  const [program, port] = [fromRoot('build/test/gpu/ucx_perftest'), await freePort()];
  const server = spawn(program, ['-p', port], {env, stdio: ['ignore', 'ignore', 'inherit']});
  try {
    await until(() => isListening(port) || server.exitCode !== null);
    const test = ['-t', 'tag_bw', '-m', memory, '-s', tableBytes, '-n', tables, '-w', 16, '-O', 8, '-e'];
    const {status, stdout, stderr} = await execute(program, ['127.0.0.1', '-p', port, ...test].map(String), {env});
    assert.equal(status, 0, stdout + stderr);
    // Iterations; three overheads; then the average and the overall bandwidth, in MiB a second.
    const mebibytes = Number(/^Final:(.*)/m.exec(stdout)[1].trim().split(/\s+/)[5]);
    return (tables * tableBytes) / (mebibytes * 2 ** 20);
  } finally {
    server.kill();
  }
}
