import {randomUUID} from 'node:crypto';
import {constants} from 'node:fs';
import {type FileHandle, open, unlink} from 'node:fs/promises';
import {join} from 'node:path';
import {awaitNative} from '../native/addon.js';
import {Deferred, ignore} from '../util/async.js';

/** Node does not name this flag. */
const O_TMPFILE = 0o20_000_000 | constants.O_DIRECTORY;

export interface Extent {
  readonly offset: number;
  size: number;
}

/** A file without a name, so it goes with the process however that ends. It closes when its last user has left. */
export class NamelessFile {
  readonly handle: Promise<FileHandle>;
  /** Where the next bytes go. */
  end = 0;
  /** How many spill files have been placed in it, including those that have left. */
  users = 0;
  #gone = 0;
  #discarding: Promise<unknown> = Promise.resolve();
  readonly #closed = new Deferred();

  constructor(directory: string) {
    this.handle = openNameless(directory);
    this.handle.catch(ignore);
  }

  /** A file that all its users have left is closing, so no new one may be placed in it. */
  get isAbandoned(): boolean {
    return this.#gone === this.users;
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** `extents` are what the user had written. */
  leave(extents: readonly Extent[]): void {
    this.#gone++;
    if (!this.isAbandoned)
      return void (this.#discarding = this.#discarding.then(() => this.#discard(extents)).catch(ignore));
    void this.#discarding
      .then(async () => (await this.handle).close())
      .catch(ignore)
      .then(this.#closed.resolve);
  }

  async #discard(extents: readonly Extent[]): Promise<void> {
    const {fd} = await this.handle;
    for (const {offset, size} of extents) {
      if (!this.isAbandoned) await awaitNative((native) => native.discardExtent(fd, offset, size));
    }
  }
}

async function openNameless(directory: string): Promise<FileHandle> {
  try {
    return await open(directory, O_TMPFILE | constants.O_RDWR | constants.O_EXCL, 0o600);
  } catch (error) {
    // Some file systems, such as NFS, cannot open a file without a name.
    if (!['ENOTSUP', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
  }
  const path = join(directory, `gpu-exchange-${randomUUID()}`);
  const handle = await open(path, 'wx+', 0o600);
  await unlink(path);
  return handle;
}
