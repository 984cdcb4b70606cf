// calls.js send|receive PATH REPEATS PASSES VERB [ADDRESS]
// `send` is the server, which prints its address and serves until its input closes. `receive` is the client, which
// prints seconds for each pass: one doGet or doPut of the file's batches REPEATS times, or REPEATS doActions in a row.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {Communicator, RpcClient, RpcServer} from 'gpu-exchange';
import {loadBatches} from '../data.js';
import {readToLast} from '../reading.js';

const [role, path, repeats, passes, verb, address] = process.argv.slice(2);
const batches = loadBatches(path);
const rows = repeats * batches.length * batches[0].numRows;
const node = await Communicator.create({transport: 'shm'});

function* repeated() {
  for (let i = 0; i < repeats; i++) yield* batches;
}

if (role === 'send') {
  new RpcServer(node, {
    doGet: repeated,
    doPut: async (_, input) => Buffer.from(await readToLast(input, rows)),
    doAction: (_, body) => body,
  });
  console.log(node.address);
  await once(process.stdin.resume(), 'end');
} else {
  const client = new RpcClient(node, address);
  const expected = `${rows} ${batches.at(-1).at(-1).d}`;
  const pass = {
    doGet: () => readToLast(client.doGet(''), rows),
    doPut: async () => Buffer.from(await client.doPut('', repeated())).toString(),
    async doAction() {
      let body = Buffer.from(expected);
      for (let i = 0; i < repeats; i++) body = await client.doAction('echo', body);
      return Buffer.from(body).toString();
    },
  }[verb];
  const seconds = [];
  for (let i = 0; i < passes; i++) {
    const start = performance.now();
    const seen = await pass();
    seconds.push((performance.now() - start) / 1000);
    assert.equal(seen, expected);
  }
  console.log(JSON.stringify(seconds));
}
await node.close();
