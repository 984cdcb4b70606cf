// A rank that joins with no arguments, shuffles, and prints what it saw as a line of JSON.
import {tableFromArrays} from 'apache-arrow';
import {Group, hash} from 'gpu-exchange';

try {
  const group = await Group.join();
  const {rank, size, addresses, node} = group;
  const id = Int32Array.from({length: 100_000}, (_, i) => i * size + rank);
  let sum = 0;
  for await (const table of group.shuffle(tableFromArrays({id}), hash(['id'], size))) {
    for (const value of table.toArrow().getChild('id').toArray()) sum += value;
  }
  const others = node.stats().peers.filter(({address}) => address !== node.address);
  const transports = [...new Set(others.map(({transport}) => transport))].sort().join();
  await group.close();
  // One write, so that a launcher does not mix the lines of two ranks.
  console.log(JSON.stringify({rank, size, address: node.address, first: addresses[0], transports, sum}));
} catch ({code, message}) {
  console.log(JSON.stringify({code, message}));
  process.exitCode = 1;
}
