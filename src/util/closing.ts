import {requireAmount} from './arguments.js';
import {ignore, signalOf} from './async.js';
import {warnOfUnknown} from './options.js';
import {within} from './timers.js';

export interface CloseOptions {
  /** How long to wait for readers and calls before giving up on them. Default: for ever. */
  timeout?: number;
  /** Gives up on them as `timeout` does, and makes `close()` reject with the signal's reason. */
  signal?: AbortSignal;
}

/**
 * Waits for `finished`, calling `force` if the caller's timeout or signal comes first.
 * Each call of a `close()` may bring its own deadline, and the earliest wins.
 */
export async function finishClosing(
  finished: () => Promise<void>,
  force: () => void,
  options: CloseOptions = {},
): Promise<void> {
  warnOfUnknown('close()', options, {timeout: true, signal: true});
  const signal = signalOf(options);
  const timeout = requireAmount('timeout', options.timeout ?? Infinity);
  const done = finished();
  let inTime = false;
  try {
    inTime = await within(timeout, done, signal);
  } finally {
    if (!inTime) {
      force();
      done.catch(ignore);
    }
  }
  if (!inTime) await within(Infinity, done, signal);
}
