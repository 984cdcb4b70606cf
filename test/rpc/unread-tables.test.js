// What a call holds for a reader that takes nothing, or for an input that is never pulled.
import {Readable} from 'node:stream';
import test from 'ava';
import {RpcClient, RpcServer} from 'gpu-exchange';
import {addon, collectAll} from '../../dist/internals.js';
import {nodeFor, until} from '../support/helpers/exchange.js';
import {collect, idsOnly, MiB} from '../support/helpers/tables.js';

async function clientFor(t, handlers, options) {
  const node = await nodeFor(t);
  new RpcServer(node, handlers, options);
  return new RpcClient(await nodeFor(t), node.address);
}

test.serial('the tables of a stream that is forgotten are collected with it', async (t) => {
  const client = await clientFor(t, {doGet: () => [idsOnly(MiB), idsOnly(MiB)]});
  await (async () => {
    const stream = client.doGet('');
    await until(() => stream.stats().tables === 2);
    t.true(addon().poolUsage().inUse >= 2 * MiB);
  })();
  await until(() => collectAll().then(() => addon().poolUsage().inUse === 0));
});

test.serial('a Readable is destroyed if its call is refused', async (t) => {
  const input = Readable.from([idsOnly(4)]);
  await t.throwsAsync((await clientFor(t, {})).doPut('', input), {code: 'UNSUPPORTED'});
  t.true(input.destroyed);
});

test.serial("a server's bufferBytes bounds each input, and its memory option is checked at once", async (t) => {
  const doPut = async (_, input) => {
    await until(() => input.stats().tables > 0);
    t.is((await collect(input)).length, 6);
    t.is(input.stats().peakBufferedBytes, MiB);
  };
  await (await clientFor(t, {doPut}, {bufferBytes: 1})).doPut('', Array(6).fill(idsOnly(MiB)));
  await t.throwsAsync(clientFor(t, {}, {memory: 'device'}), {code: 'NO_DEVICE'});
});
