import {inspect} from 'node:util';
import {warnOfUnknown} from './util/options.js';

export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'SCHEMA_MISMATCH'
  | 'UNSUPPORTED'
  | 'CORRUPT_DATA'
  | 'LIMIT_EXCEEDED'
  | 'UNREACHABLE'
  | 'UNAUTHENTICATED'
  | 'PEER_LOST'
  | 'NOT_FOUND'
  | 'ALREADY_EXISTS'
  | 'TIMED_OUT'
  | 'ABORTED'
  | 'NO_DEVICE'
  | 'DEVICE_ERROR'
  | 'OUT_OF_MEMORY'
  | 'SPILL_FAILED'
  | 'CLOSED'
  | 'INTERNAL'
  | 'APPLICATION'
  | (string & {});

/** Every failure that this package reports. Branch on `code`; the message is for people. */
export class ExchangeError extends Error {
  readonly code: ErrorCode;
  declare readonly details?: Uint8Array;
  /** Whether the peer raised it. */
  readonly remote: boolean = false;
  /** The address of the other side, where there is one. */
  declare readonly peer?: string;
  declare readonly taskId?: string;

  constructor(message: string, options: {code: ErrorCode; details?: Uint8Array; cause?: unknown}) {
    super(message, options.cause === undefined ? undefined : {cause: options.cause});
    warnOfUnknown('ExchangeError', options, {code: true, details: true, cause: true});
    this.code = options.code;
    if (options.details) this.details = options.details;
  }

  static {
    this.prototype.name = 'ExchangeError';
  }
}

type Context = Partial<Pick<ExchangeError, 'remote' | 'peer' | 'taskId'>>;

export function failure(
  code: ErrorCode,
  message: string,
  {cause, ...context}: Context & {cause?: unknown} = {},
): ExchangeError {
  return Object.assign(new ExchangeError(message, {code, cause}), context);
}

export function hasCode(error: unknown, code: ErrorCode): error is ExchangeError {
  return error instanceof ExchangeError && error.code === code;
}

export function asExchangeError(error: unknown): ExchangeError {
  return error instanceof ExchangeError ? error : about('internal error', error);
}

export function messageOf(reason: unknown): string {
  if (reason instanceof Error) return reason.message;
  return typeof reason === 'string' ? reason : inspect(reason);
}

/** `reason` as an ExchangeError whose message starts with `subject`. Anything else becomes `fallback`. */
export function about(
  subject: string,
  reason: unknown,
  context: Context = {},
  fallback: ErrorCode = 'INTERNAL',
): ExchangeError {
  const message = `${subject}: ${messageOf(reason)}`;
  if (!(reason instanceof ExchangeError)) return failure(fallback, message, {cause: reason, ...context});
  return failure(reason.code, message, {cause: reason.cause, remote: reason.remote, ...context});
}

/** A name from outside, made safe to print. */
export function quote(name: string): string {
  return JSON.stringify(name).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}
