// Makes one call of each streaming kind and an action, and ends without closing anything if they all finish.
import {Communicator, RpcClient} from 'gpu-exchange';
import {collect, numbered} from '../helpers/tables.js';
import {options} from './common.js';

const {address, node, id, wait} = options;
const client = new RpcClient(await Communicator.create(node), address);
const script = (verb) => JSON.stringify({id: `${id} ${verb}`, tables: 1, wait});

async function* input() {
  yield numbered(3);
  if (wait) await new Promise(() => {});
}

await Promise.all([
  collect(client.doGet(script('get'), {timeout: 3_600_000})),
  client.doPut(script('put'), input()),
  client.doAction(script('action'), new Uint8Array()),
]);
