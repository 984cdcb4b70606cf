// A position is a piece's place in a log: the number of its run and its number there, as one number that sorts.

/** More than any run has. */
const PIECES_IN_RUN = 2 ** 20;

export function positionOf(run: number, piece = 0): number {
  return run * PIECES_IN_RUN + piece;
}

export function runAt(position: number): number {
  return Math.floor(position / PIECES_IN_RUN);
}

/** The number that pieces of `run` must reach to be at `position` or after it. */
export function pieceAt(position: number, run: number): number {
  return Math.min(Math.max(position - positionOf(run), 0), PIECES_IN_RUN);
}
