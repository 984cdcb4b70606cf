// Device memory from one process to another on the same GPU. Gives seconds.
import '../../test/support/helpers/device.js';
import assert from 'node:assert/strict';
import {fork} from 'node:child_process';
import {once} from 'node:events';
import {Communicator, ExchangeSource} from 'gpu-exchange';
import {fromRoot} from '../../test/support/helpers/processes.js';

export async function ourTransfer(tableBytes, tables) {
  const sender = fork(fromRoot('bench/gpu/sender.js'), [tableBytes, tables]);
  const exited = once(sender, 'exit');
  const [[address], node] = await Promise.all([once(sender, 'message'), Communicator.create({transport: 'shm'})]);
  let seconds;
  for (const taskId of ['warm-up', 'timed']) {
    const start = performance.now();
    let bytes = 0;
    for await (const table of new ExchangeSource(node, {address, taskId, partition: 0, bufferBytes: 8 * tableBytes})) {
      bytes += table.byteLength;
      table.dispose();
    }
    seconds = (performance.now() - start) / 1000;
    assert.equal(bytes, tables * tableBytes);
  }
  const {staged} = node.stats().peers[0].deviceBytes;
  if (staged > 0) console.log('| UCX did not offer CUDA IPC, so the tables were staged through the host |');
  await Promise.all([node.close(), exited]);
  return seconds;
}
