// Runs a command of test:gpu with its output in the log, and leaves none of its processes behind.
import {spawn} from 'node:child_process';
import {randomUUID} from 'node:crypto';
import {once} from 'node:events';
import {closeSync, fstatSync, openSync, readFileSync} from 'node:fs';
import {stripVTControlCharacters} from 'node:util';
import {root} from '../lib/run.js';

/**
 * Resolves to its `status` and `output`, and whether `signal` has `stopped` it. Once that fires, it has `grace`
 * milliseconds to say which tests were running.
 */
export async function runLogged([program, ...args], {log, signal, emulated, env, grace = 5000}) {
  if (signal.aborted) return {status: null, stopped: true, output: ''};
  // Straight into the file, so that the log is whole even if this process is killed.
  const file = openSync(log, 'a');
  const start = fstatSync(file).size;
  const child = spawn(program, args, {
    cwd: root,
    env: {...process.env, TEST_DEVICE: emulated ? 'emulator' : 'gpu', GPU_EXCHANGE_SECRET: randomUUID(), ...env},
    // In a process group of its own, so that all of it can be ended.
    detached: true,
    stdio: ['ignore', file, file],
  });
  closeSync(file);

  function signalGroup(name) {
    try {
      process.kill(-child.pid, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }
  let timer;
  function stop() {
    // See scripts/test.js.
    signalGroup('SIGURG');
    timer = setTimeout(signalGroup, grace, 'SIGKILL');
  }
  signal.addEventListener('abort', stop);
  const [code, signalName] = await once(child, 'exit');
  signal.removeEventListener('abort', stop);
  clearTimeout(timer);
  signalGroup('SIGKILL');
  const output = stripVTControlCharacters(readFileSync(log).subarray(start).toString());
  return {status: code ?? signalName, stopped: signal.aborted && code !== 0, output};
}
