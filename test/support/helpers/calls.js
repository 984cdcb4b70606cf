import {fork} from 'node:child_process';
import {once} from 'node:events';
import {RpcClient} from 'gpu-exchange';
import {Deferred} from '../../../dist/internals.js';
import {optionsFor} from './certificates.js';
import {nodeFor, until} from './exchange.js';
import {fromRoot} from './processes.js';
import {idsOnly} from './tables.js';

export const NO_BYTES = new Uint8Array();
export const script = JSON.stringify;
export const decode = (bytes) => JSON.parse(Buffer.from(bytes));

/** A process that runs programs/rpc-server.js. An unhandled rejection ends it, and so fails whatever is asked of it. */
export async function startService({kind = 'shm', port, env, ...options} = {}) {
  const argument = JSON.stringify({node: {...optionsFor(kind), port}, ...options});
  const child = fork(fromRoot('test/support/programs/rpc-server.js'), [argument], {
    env: {...process.env, ...env},
    execArgv: ['--expose-gc'],
  });
  const exited = once(child, 'exit').then(([status, signal]) => signal ?? status);
  const alive = (promise) =>
    Promise.race([promise, exited.then((status) => Promise.reject(new Error(`the service exited with ${status}`)))]);
  const [address] = await alive(once(child, 'message'));
  const answers = [];
  child.on('message', ({id, value}) => answers[id](value));
  return {
    kind,
    address,
    child,
    exited,
    ask: (order, argument) =>
      alive(new Promise((resolve) => child.send({id: answers.push(resolve) - 1, order, argument}))),
    kill: () => (child.kill('SIGKILL'), exited),
  };
}

export async function clientOf(t, service) {
  const node = await nodeFor(t, optionsFor(service.kind));
  return {service, node, client: new RpcClient(node, service.address)};
}

/** A service for this test alone, and a client of it. */
export async function serviceFor(t, options) {
  const service = await startService(options);
  t.teardown(service.kill);
  return clientOf(t, service);
}

/** Messages of consecutive ids, which know how many were `pulled`, and when they have `ended`. */
export function counted(tables, bytes) {
  const ended = new Deferred();
  const messages = (function* () {
    try {
      while (messages.pulled < tables) yield idsOnly(bytes, (messages.pulled++ * bytes) / 4);
    } finally {
      ended.resolve();
    }
  })();
  return Object.assign(messages, {pulled: 0, ended: ended.promise});
}

/** The tables that come before a stream's error, and that error. */
export async function untilError(stream) {
  const tables = [];
  try {
    for await (const table of stream) tables.push(table);
  } catch (error) {
    return {tables, error};
  }
  throw new Error('the stream ended without an error');
}

/** Reads the call "held" slowly, checking that its handler gets `ahead` tables ahead and no more. Returns the count. */
export async function readHeldBack(t, service, stream, ahead) {
  await until(async () => (await service.ask('pulled', 'held')) >= ahead);
  let taken = 0;
  for await (const table of stream) {
    table.dispose();
    t.true((await service.ask('pulled', 'held')) <= ++taken + ahead);
  }
  return taken;
}
