// The views of an ArrayBuffer that has been transferred or shrunk become empty, without a word.
import {type ExchangeError, failure} from '../errors.js';

/** Tells such a view from one that has always been empty. */
export function isLost(view: Uint8Array): boolean {
  if (view.length > 0) return false;
  try {
    view.at(0);
    return false;
  } catch {
    return true;
  }
}

export function lostBytes(name: string, cause?: unknown): ExchangeError {
  return failure('CORRUPT_DATA', `the memory of ${name} was transferred, shrunk or freed before it was read`, {cause});
}
