import {KiB} from '../util/sizes.js';

// Where UCX cannot reach a peer's device memory, it says nothing, and copies fragments through the host on the progress
// thread. So a link tries some sizes first, and reads UCX's account of how each went.

/** They start above each medium's rendezvous threshold. UCX chooses by size, and may copy the small ones only. */
export const TRIAL_SIZES = {
  shm: [32 * KiB, 128 * KiB, 256 * KiB, 1024 * KiB],
  network: [256 * KiB, 1024 * KiB],
};

/**
 * A send that ends as a rendezvous was fetched by its receiver, whatever UCX had expected. Any other names what the
 * sender did. A bare "zero-copy" is fragments, which the receiver has to copy out.
 */
const DIRECT = /\blength \d+ (rendezvous|zero-copy (\w+ )?write to remote)\b/;

/** The size from which every send went directly, if there is one. `report` has a line for each of `sizes`. */
export function directFrom(sizes: readonly number[], report: string): number | undefined {
  const lines = report.split('\n');
  return sizes.at(sizes.findLastIndex((_, i) => !DIRECT.test(lines.at(i) ?? '')) + 1);
}
