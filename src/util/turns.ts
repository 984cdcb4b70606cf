import {ignore} from './async.js';

/** Runs steps one at a time, in order, and at once when there is none before. p-queue costs more than a small write. */
export class Turns {
  #last: Promise<unknown> | undefined;

  get isIdle(): boolean {
    return this.#last === undefined;
  }

  add<T>(step: () => T | Promise<T>): Promise<T> {
    const before = this.#last;
    let finish = ignore;
    // Set first, since a step may add another before it has returned.
    const turn = (this.#last = new Promise<void>((resolve) => (finish = resolve)));
    return (async () => {
      try {
        if (before) await before;
        return await step();
      } finally {
        if (this.#last === turn) this.#last = undefined;
        finish();
      }
    })();
  }
}
