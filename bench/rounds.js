import {median} from './data.js';

export const ROUNDS = 3;

/**
 * Runs the sides 'ours' and 'peers' in turns. `measure` gives the seconds of a side's passes, of which the first only
 * warms up, alone or as `seconds` among other figures. Returns each side's figures, and each round's ratio of our time
 * to the peer's.
 */
export async function inTurns(measure) {
  const runs = {ours: [], peers: []};
  for (let round = 0; round < ROUNDS; round++) {
    for (const side of round % 2 ? ['peers', 'ours'] : ['ours', 'peers']) {
      const run = await measure(side);
      const {seconds, peakMemory, tableRows, faults} = Array.isArray(run) ? {seconds: run} : run;
      runs[side].push({seconds: median(seconds.slice(1)), peakMemory, tableRows, faults});
    }
  }
  const ratios = runs.ours.map(({seconds}, round) => seconds / runs.peers[round].seconds);
  return {ours: summaryOf(runs.ours), peers: summaryOf(runs.peers), ratios};
}

/** Peak memory is that of the worst round, and the other figures are medians. */
function summaryOf(runs) {
  const all = (figure) => runs.map((run) => run[figure] ?? 0);
  return {
    seconds: median(all('seconds')),
    tableRows: median(all('tableRows')),
    faults: median(all('faults')),
    peakMemory: Math.max(...all('peakMemory')),
  };
}
