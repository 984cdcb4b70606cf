import {createRequire} from 'node:module';
import {dirname, join} from 'node:path';
import {failure} from '../errors.js';

/** The path of a file in this package. Not relative to a module, since the build joins those into a few files. */
export function packagePath(path: string): string {
  return join(dirname(findManifest()), path);
}

/** Loads native code as this package's own modules would. A bundler does not follow it, and could not take that in. */
export function requireInPackage(id: string): unknown {
  return createRequire(findManifest())(id);
}

function findManifest(): string {
  try {
    // A bundler that writes CommonJS leaves import.meta empty.
    return createRequire(import.meta.url || __filename).resolve('gpu-exchange/package.json');
  } catch (cause) {
    // A package can always find itself, so this code has been copied out of it.
    const problem = 'gpu-exchange has been bundled into a program, which leaves its native addon behind';
    const remedy = 'mark it as external (for esbuild, --external:gpu-exchange), and install it where the bundle runs';
    throw failure('UNSUPPORTED', `${problem}; ${remedy}`, {cause});
  }
}
