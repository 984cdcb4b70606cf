import {start} from './processes.js';

/** Runs device-producer.js and device-consumer.js against each other, and returns their reports. */
export async function runPair(
  t,
  {env, node, producer: {env: producerEnv, ...producing} = {}, consumer: {env: consumerEnv, ...consuming} = {}},
) {
  const producer = start(t, 'device-producer', {node, ...producing}, {...env, ...producerEnv});
  const source = {address: await producer.next(), ...consuming.source};
  const consumer = start(t, 'device-consumer', {node, ...consuming, source}, {...env, ...consumerEnv});
  t.is(await consumer.next(), 'open');
  producer.child.send('go');
  const reports = {consumer: await consumer.next(), producer: await producer.next()};
  t.deepEqual(await Promise.all([producer.exited, consumer.exited]), [0, 0]);
  return reports;
}
