import {tableFromArrays} from 'apache-arrow';
import {concat} from 'gpu-exchange';
import {read} from './reading.js';

/** Every rank's number, on every rank. */
export async function gather(group, value) {
  const table = await concat(group.allGather(tableFromArrays({value: [value]})));
  return read(table, (batch) => [...batch.getChild('value')]);
}
