import {randomUUID} from 'node:crypto';
import {constants} from 'node:fs';
import {type FileHandle, open, unlink} from 'node:fs/promises';
import {join} from 'node:path';
import {awaitNative} from '../native/addon.js';
import {Deferred, ignore} from '../util/async.js';

/** Node does not name this flag. */
const O_TMPFILE = 0o20_000_000 | constants.O_DIRECTORY;

export interface Span {
  readonly offset: number;
  size: number;
}

/** A file without a name, so it goes with the process however that ends. It closes when its last tenant has left. */
export class NamelessFile {
  readonly handle: Promise<FileHandle>;
  /** Where the next bytes go. */
  end = 0;
  /** How many it has had in all. */
  tenants = 0;
  #gone = 0;
  #discarding: Promise<unknown> = Promise.resolve();
  readonly #closed = new Deferred();

  constructor(directory: string) {
    this.handle = openNameless(directory);
    this.handle.catch(ignore);
  }

  /** Once it is, it takes no more tenants. */
  get isVacant(): boolean {
    return this.#gone === this.tenants;
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** `spans` are what the tenant had written. */
  leave(spans: readonly Span[]): void {
    this.#gone++;
    if (!this.isVacant)
      return void (this.#discarding = this.#discarding.then(() => this.#discard(spans)).catch(ignore));
    void this.#discarding
      .then(async () => (await this.handle).close())
      .catch(ignore)
      .then(this.#closed.resolve);
  }

  async #discard(spans: readonly Span[]): Promise<void> {
    const {fd} = await this.handle;
    for (const {offset, size} of spans) {
      if (!this.isVacant) await awaitNative((native) => native.discardExtent(fd, offset, size));
    }
  }
}

async function openNameless(directory: string): Promise<FileHandle> {
  try {
    return await open(directory, O_TMPFILE | constants.O_RDWR | constants.O_EXCL, 0o600);
  } catch (error) {
    // Some file systems, such as NFS, cannot do that.
    if (!['ENOTSUP', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
  }
  const path = join(directory, `gpu-exchange-${randomUUID()}`);
  const handle = await open(path, 'wx+', 0o600);
  await unlink(path);
  return handle;
}
