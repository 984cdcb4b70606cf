// One of the two ranks that the doctor starts. It shuffles some rows over the transport that its arguments name.
import {tableFromArrays} from 'apache-arrow';
import {Group} from '../../cluster/group.js';
import {messageOf} from '../../errors.js';
import {roundRobin} from '../../partition/partitioning.js';

const ROWS = 500_000;

export interface Verdict {
  transport?: string;
  problem?: string;
}

async function shuffle(transport: 'shm' | 'network', host: string | undefined): Promise<Verdict> {
  const group = await Group.join({transport, host, peerTimeout: 10_000});
  try {
    const input = tableFromArrays({id: Int32Array.from({length: ROWS}, (_, row) => row)});
    let rows = 0;
    for await (const table of group.shuffle(input, roundRobin(2))) {
      const ids = table.toArrow().getChild('id')?.toArray() as Int32Array;
      rows += ids.filter((id) => id % 2 === group.rank).length;
    }
    if (rows !== ROWS) return {problem: `${rows} of ${ROWS} rows arrived`};
    const peer = group.node.stats().peers.find(({address}) => address !== group.node.address);
    return {transport: peer?.transport, problem: peer?.fallback};
  } finally {
    await group.close();
  }
}

const verdict = await shuffle(process.argv[2] as 'shm', process.argv.at(3)).catch((error: unknown) => ({
  problem: messageOf(error),
}));
process.send?.(verdict, () => process.disconnect());
