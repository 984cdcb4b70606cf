import {randomInt} from 'node:crypto';
import {once} from 'node:events';
import {createServer} from 'node:net';
import {setImmediate} from 'node:timers/promises';
import {Communicator, ExchangeServer, ExchangeSource, single} from 'gpu-exchange';

export const TRANSPORTS = {auto: 'in-process', shm: 'shm', network: 'tcp'};

/** For a test that binds a port later, or twice: one below the kernel's own choices, and above those that ranks derive. */
export async function unusedPort() {
  for (;;) {
    const [server, port] = [createServer(), randomInt(29_000, 32_768)];
    try {
      await once(server.listen(port, '127.0.0.1'), 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

export async function nodeFor(t, options) {
  const node = await Communicator.create(options);
  t.teardown(() => node.close({timeout: 0}));
  return node;
}

/** A producer's node with a server, and a consumer's node. `read()` and `output()` default to the task "task". */
export async function exchangeFor(t, {transport, port, ...serverOptions} = {}) {
  const [producer, consumer] = [await nodeFor(t, {transport, port}), await nodeFor(t, {transport})];
  const server = new ExchangeServer(producer, serverOptions);
  const source = (taskId = 'task') => ({address: producer.address, taskId});
  return {
    producer,
    consumer,
    server,
    source,
    output: (options) => server.createOutput({taskId: 'task', partitioning: single(), ...options}),
    read: (options) => new ExchangeSource(consumer, {...source(), partition: 0, ...options}),
  };
}

export async function writeAll(output, input) {
  await output.write(input);
  await output.end();
}

/** Polls for a state that has no event of its own. The test's timeout is the limit. */
export async function until(condition) {
  while (!(await condition())) await setImmediate();
}

/** Whether `promise` has settled by the next turn of the event loop. */
export const hasSettled = (promise) =>
  Promise.race([Promise.allSettled([promise]).then(() => true), setImmediate(false)]);

/** The reason that `promise` rejects with, which need not be an Error. */
export const reasonOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('it did not reject')),
    (reason) => reason,
  );
