import {about, failure, quote} from '../errors.js';
import {awaitNative} from '../native/addon.js';
import {Block} from '../native/block.js';
import {ignore} from '../util/async.js';
import {sum} from '../util/sizes.js';
import type {NamelessFile, Span} from './nameless-file.js';

/** Where a server spills, and how much it has there. */
export interface Quota {
  readonly directory: string;
  readonly limit: number;
  used: number;
}

/** Bytes on disk. The checksum is kept apart from them, so nothing is parsed before it has been checked. */
export interface Extent {
  readonly file: SpillFile;
  readonly offset: number;
  readonly size: number;
  readonly checksum: number;
}

/** One owner's bytes in a file on disk, which they may share with others'. Their room is given back once nothing holds it. */
export class SpillFile {
  size = 0;
  readonly #spans: Span[] = [];
  #holds = 0;

  constructor(
    readonly id: number,
    private readonly disk: NamelessFile,
    private readonly space: Quota,
    private readonly onLetGo: () => void,
  ) {
    disk.tenants++;
  }

  get #label(): string {
    return `a spill file in ${quote(this.space.directory)}`;
  }

  hold(): void {
    this.#holds++;
  }

  letGo(): void {
    if (--this.#holds > 0) return;
    this.space.used -= this.size;
    this.onLetGo();
    this.disk.leave(this.#spans);
  }

  /** The caller holds the file and the blocks, which are in host memory. One call at a time in a server. */
  async append(parts: readonly (Block | Uint8Array)[]): Promise<Extent[]> {
    const {space, disk} = this;
    const bytes = sum(parts, (part) => part.byteLength);
    if (space.used + bytes > space.limit) {
      const problem = `${space.used} bytes are spilled, and ${bytes} more would pass spill.limit, which is ${space.limit}`;
      throw failure('SPILL_FAILED', problem);
    }
    let offset = disk.end;
    space.used += bytes;
    try {
      const {fd} = await disk.handle;
      const sources = parts.map((part) => (part instanceof Block ? part.id : part));
      const checksums = await awaitNative((native) => native.writeExtents(fd, offset, sources));
      this.#extend(bytes);
      return parts.map(({byteLength: size}, i) => ({
        file: this,
        offset: (offset += size) - size,
        size,
        checksum: checksums[i],
      }));
    } catch (error) {
      space.used -= bytes;
      // Others may have a use for what was written of it.
      await disk.handle.then((handle) => handle.truncate(disk.end)).catch(ignore);
      throw about(`${this.#label} could not be written`, error, {}, 'SPILL_FAILED');
    }
  }

  /** The file must be held when this is called. */
  async read({offset, size, checksum}: Extent): Promise<Block> {
    this.hold();
    try {
      const {fd} = await this.disk.handle;
      return new Block(await awaitNative((native) => native.readExtent(fd, offset, size, checksum)), size);
    } catch (error) {
      throw about(`${this.#label} could not be read`, error);
    } finally {
      this.letGo();
    }
  }

  #extend(bytes: number): void {
    const [last, {end}] = [this.#spans.at(-1), this.disk];
    if (last && last.offset + last.size === end) last.size += bytes;
    else this.#spans.push({offset: end, size: bytes});
    this.size += bytes;
    this.disk.end += bytes;
  }
}
