// A rank that shuffles until a peer dies, and reports what it heard.
import {Group, roundRobin} from 'gpu-exchange';
import {idsOnly, MiB} from '../helpers/tables.js';
import {describe, options, report} from './common.js';

function* endless() {
  for (const table = idsOnly(MiB); ;) yield table;
}

const group = await Group.join(options);
let tables = 0;
try {
  for await (const table of group.shuffle(endless(), roundRobin(group.size))) {
    table.dispose();
    if (++tables === 10) await report('running');
  }
} catch (error) {
  await report(describe(error));
}
await group.close();
