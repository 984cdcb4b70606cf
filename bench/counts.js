// Figures that are counted and not timed, so that one run is enough.
import {inTwoRanks, output, programOf} from './programs.js';

const widening = (counted) => () => {
  const ratio = output([...programOf('ours', 'wide'), 2000, 20_000, 200])[counted];
  return {figure: `${ratio.toFixed(2)}x`, isMet: ratio <= 2};
};

function deviceShuffle() {
  const {share, isEmulated} = inTwoRanks([process.execPath, 'bench/gpu/shuffle.js', 32 * 2 ** 20, 1000]);
  return {figure: `${(100 * share).toFixed(1)}%${isEmulated ? ', emulated' : ''}`, isMet: share >= 0.99};
}

/** The name, the target, and a function that gives the figure and whether it meets the target. */
export const COUNTS = [
  ['2,000 columns, 200 partitions: bytes in tables over bytes written', '2x', widening('tables')],
  ['2,000 columns, 200 partitions: bytes on the link over bytes written', '2x', widening('link')],
  ['A device shuffle, 1,000 partitions: bytes that go directly', '99%', deviceShuffle],
];
