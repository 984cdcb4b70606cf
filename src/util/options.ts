import {suggest} from './suggest.js';
import {warnOnce} from './warnings.js';

/** The names of a type's options. A literal of this type does not compile if it lacks one, or has one too many. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

/** Not an error, since programs that pass such options have always run. `owner` is what the user called. */
export function warnOfUnknown<Options extends object>(
  owner: string,
  options: Options | undefined,
  known: NoInfer<OptionNames<Options>>,
): void {
  // What is no object is for the owner to refuse.
  if (typeof options !== 'object' || options === null) return;
  for (const name of Object.keys(options)) {
    if (Object.hasOwn(known, name)) continue;
    const names = Object.keys(known);
    const nearest = suggest(name, names);
    const advice = nearest ? `did you mean "${nearest}"?` : `it takes ${names.join(', ')}`;
    const message = `gpu-exchange ignores the unknown option ${JSON.stringify(name)} of ${owner}; ${advice}`;
    warnOnce('GPU_EXCHANGE_UNKNOWN_OPTION', message, `${owner} ${name}`);
  }
}

/** Those of `options` that are `known`, to pass on to something that would warn of the others. */
export function only<Options extends object>(known: OptionNames<Options>, options: NoInfer<Options>): Options {
  return Object.fromEntries(Object.entries(options).filter(([name]) => Object.hasOwn(known, name))) as Options;
}
