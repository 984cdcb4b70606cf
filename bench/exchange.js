import {ExchangeSource} from 'gpu-exchange';
import {sum} from './data.js';
import {readAll} from './reading.js';

/** Gives `output` one write for each input, and ends it. */
export async function writeEach(output, inputs) {
  for (const input of inputs) await output.write(input);
  await output.end();
}

/** Reads all `count` partitions of a task at once, and adds up what `look` finds in each batch. */
export async function readPartitions(node, source, count, look) {
  const streams = Array.from({length: count}, (_, partition) => new ExchangeSource(node, {...source, partition}));
  return sum(await Promise.all(streams.map((stream) => readAll(stream, look))));
}
