import {invalid, requireObject} from './arguments.js';
import {type OptionNames, warnOfUnknown} from './options.js';

export interface WaitOptions {
  /** Stops the wait, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export const WAIT_OPTIONS: OptionNames<WaitOptions> = {signal: true};

/** For a method whose only option is the signal. */
export function onlySignalOf(owner: string, options: WaitOptions): AbortSignal | undefined {
  warnOfUnknown(owner, options, WAIT_OPTIONS);
  return signalOf(options);
}

export function signalOf(options: WaitOptions): AbortSignal | undefined {
  requireObject('options', options);
  const {signal} = options;
  if (signal === undefined || signal instanceof AbortSignal) return signal;
  throw invalid('signal', 'an AbortSignal', signal);
}

export const ignore = (): void => undefined;

/** A promise that is settled from outside. Nobody has to be listening when it rejects. */
export class Deferred<T = void> {
  resolve!: (value: T) => void;
  reject!: (reason: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor() {
    this.promise.catch(ignore);
  }
}

/** One listener for each signal, since an engine may share a query's signal among thousands of streams. */
const abortActions = new WeakMap<AbortSignal, Set<(reason: unknown) => void>>();

/** Calls `action` when `signal` aborts, or now if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, action: (reason: unknown) => void): () => void {
  if (!signal) return ignore;
  if (signal.aborted) {
    action(signal.reason);
    return ignore;
  }
  const actions = abortActions.get(signal) ?? new Set();
  if (actions.size === 0) signal.addEventListener('abort', runAbortActions, {once: true});
  abortActions.set(signal, actions.add(action));
  return () => {
    if (actions.delete(action) && actions.size === 0) signal.removeEventListener('abort', runAbortActions);
  };
}

function runAbortActions(this: AbortSignal): void {
  for (const action of abortActions.get(this) ?? []) action(this.reason);
}

/** `promise`, unless `signal` aborts first. The work behind it goes on. */
export async function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  let stopListening = ignore;
  try {
    return await new Promise<T>((resolve, reject) => {
      stopListening = onAbort(signal, reject);
      promise.then(resolve, reject);
    });
  } finally {
    stopListening();
  }
}
