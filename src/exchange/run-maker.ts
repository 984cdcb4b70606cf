import {MIN_ARENA_BYTES} from '../native/arena.js';
import type {Device} from '../native/device.js';
import type {MemoryLimit} from '../native/memory-limit.js';
import {type ArenaHandle, type NativePlacement, Rule} from '../native/types.js';
import {bodyOf} from '../table/body.js';
import {pack, type PackOptions, packRun} from '../table/kernel.js';
import type {Outcome} from '../table/outcome.js';
import {type Packed, sharePacked} from '../table/packed.js';
import {Piece, PIECE_WORDS, type Run, runOfOne} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {packedSlice, type Slice, subSlice} from '../table/slice.js';
import {KiB, MiB, sum} from '../util/sizes.js';
import {RunSizes} from './run-sizes.js';

/**
 * Below these sizes a write is copied on the event loop, since a hand-off to another thread would cost more. The larger
 * is for rows that go out as the table that they are gathered in, and so are not copied again.
 */
const COPIED_AT_ONCE = {toPartition: 512 * KiB, toSend: 1.25 * MiB};

export interface RunMakerHost {
  readonly memoryLimit: MemoryLimit;
  /** Partition p is in bucket p % buckets. Without buckets, each piece gets a block of its own. */
  readonly buckets: number | undefined;
  /** Where the pieces of a bucket are best made now. */
  readonly arenas: () => ReadonlyMap<number, ArenaHandle> | undefined;
  /** A kernel has failed while it went on reading. */
  failed(error: unknown): void;
}

/** Calls the kernel for one output, whose rows it must be given in order. */
export class RunMaker {
  /** The placement, if it can refuse a row. That must fail the write that brought the row, even if it is only gathered. */
  readonly check: NativePlacement | undefined;
  readonly #sizes = new Map<Device | undefined, RunSizes>();
  #rowsPlaced = 0;
  /** The part of the last run on a device that its largest piece had. */
  #skew = 0;
  #reading: Promise<unknown> | undefined;

  constructor(
    private readonly shape: Shape,
    private readonly placement: NativePlacement,
    private readonly host: RunMakerHost,
  ) {
    this.check = placement.rule === Rule.ByColumn ? placement : undefined;
  }

  /** Resolves once the kernels that have been started no longer read the caller's device memory. Never rejects. */
  get reading(): Promise<unknown> | undefined {
    return this.#reading;
  }

  /** Where to gather rows, if they are to go out as the table that they are gathered in. */
  get arenaForWhole(): ArenaHandle | undefined {
    return this.placement.rule === Rule.Single ? this.host.arenas()?.get(0) : undefined;
  }

  sizesFor(device: Device | undefined): RunSizes {
    let sizes = this.#sizes.get(device);
    if (!sizes) {
      sizes = new RunSizes(this.shape, this.placement.partitions, this.host.memoryLimit, device);
      this.#sizes.set(device, sizes);
    }
    return sizes;
  }

  /**
   * A packed table needs no copy if it goes out whole, no views of it exist through which it could change, and it does not
   * keep a larger body in memory.
   */
  isRunAlready({packed, bytes, device}: Slice): boolean {
    if (this.placement.rule !== Rule.Single || !packed || bytes > this.sizesFor(device).wholeTableBytes) return false;
    return !packed.block.lent && !packed.block.isSlice;
  }

  /** Nobody may write to a packed table on a device, so it can wait for more rows as it is. */
  isGatheredAsItIs({packed, bytes, device}: Slice): boolean {
    if (!device || !packed || this.check || this.placement.rule === Rule.Single) return false;
    return bytes <= this.sizesFor(device).wholeTableBytes && !packed.block.isSlice;
  }

  /** Whether host rows are worth gathering with others on the spot. */
  isCopiedAtOnce(slice: Slice): boolean {
    const {largeWriteBytes, gatheredTableBytes} = this.sizesFor(undefined);
    if (slice.bytes < Math.min(COPIED_AT_ONCE.toPartition, largeWriteBytes)) return true;
    if (this.placement.rule !== Rule.Single || this.host.buckets === undefined || this.isRunAlready(slice))
      return false;
    return slice.bytes < Math.min(COPIED_AT_ONCE.toSend, gatheredTableBytes / 3);
  }

  /** `chunk` as one table of our own, to be partitioned later. It may take fewer rows, if they are larger than was estimated. */
  async copy(chunk: Slice): Promise<Outcome> {
    if (this.isGatheredAsItIs(chunk)) return {pieces: [sharePacked(chunk.packed as Packed)], rowsTaken: chunk.rows};
    const options = {placement: this.check, together: true, budgetBytes: allowanceFor(chunk)};
    return pack(this.shape, [chunk], this.#borrowing(options));
  }

  /**
   * Makes runs of `gathered` and then `chunk`, for `emit` to take over. Returns how many rows it took of `chunk`. The caller
   * releases the tables that are left in `gathered`.
   */
  async make(gathered: Packed[], chunk: Slice | undefined, emit: (run: Run) => void): Promise<number> {
    if (chunk && this.isRunAlready(chunk) && chunk.bytes >= this.sizesFor(chunk.device).largeWriteBytes) {
      await this.make(gathered, undefined, emit);
      emit(runOfOne(this.shape, bodyOf(sharePacked(chunk.packed as Packed, 0))));
      return chunk.rows;
    }
    if (!chunk && gathered.length === 1 && this.placement.rule === Rule.Single) {
      emit(runOfOne(this.shape, bodyOf({...gathered.splice(0)[0], partition: 0})));
      return 0;
    }
    const slices = [...gathered.map(packedSlice), ...(chunk ? [chunk] : [])];
    return slices.length === 0 ? 0 : this.#scatter(slices, chunk, emit);
  }

  /** Makes one run if it can, or else several. The last slice may be `chunk`; it returns how many rows it took of that. */
  async #scatter(slices: Slice[], chunk: Slice | undefined, emit: (run: Run) => void): Promise<number> {
    const last = slices[slices.length - 1];
    const own = last === chunk ? chunk : undefined;
    const canSplit = slices.length > 1 || (own !== undefined && own.rows > 1);
    const mostPieceBytes = last.device && canSplit ? this.sizesFor(last.device).wholeTableBytes : Infinity;
    let parts = [slices.slice(0, slices.length >> 1), slices.slice(slices.length >> 1)];
    const made = await this.#pack(slices, own && allowanceFor(own), mostPieceBytes).catch((error: unknown) => {
      // Dictionaries that cannot be unified, such as those that outgrow their indices, can still travel apart.
      if (!this.shape.hasDictionary || slices.length === 1) throw error;
      parts = slices.map((slice) => [slice]);
      return undefined;
    });
    if (made) {
      this.#rowsPlaced += sum(slices.slice(0, -1), ({rows}) => rows) + made.rowsTaken;
      emit(made.run);
      return made.rowsTaken;
    }
    if (slices.length === 1) {
      const half = subSlice(last, 0, last.rows >> 1);
      return this.#scatter([half], half, emit);
    }
    let taken = 0;
    for (const part of parts) taken = await this.#scatter(part, chunk, emit);
    return taken;
  }

  /**
   * `budgetBytes` may cut the last slice short. A GPU does not split pieces, so it gives nothing if one is above
   * `mostPieceBytes`, or would be with the keys of the last run.
   */
  async #pack(
    slices: Slice[],
    budgetBytes: number | undefined,
    mostPieceBytes: number,
  ): Promise<{run: Run; rowsTaken: number} | undefined> {
    const bytes = sum(slices, (slice) => slice.bytes);
    if (bytes * this.#skew > mostPieceBytes) return undefined;
    const {rule, partitions, ties} = this.placement;
    // These two count rows, and carry on from one run to the next.
    const period = rule === Rule.RoundRobin ? partitions : ties && 2 ** 32;
    const placement = period ? {...this.placement, seed: this.#rowsPlaced % period} : this.placement;
    const sizes = this.sizesFor(slices[0].device);
    const arrangement = this.host.buckets === undefined ? undefined : sizes.arrangementFor(this.host.buckets);
    const arenas = this.#arenasFor(bytes);
    const options = this.#borrowing({placement, arrangement, arenas, budgetBytes, pieceBytes: sizes.pieceBytes});
    const made = await packRun(this.shape, slices, options);
    if (!slices[0].device) return made;
    const {blocks} = made.run;
    const largest = largestPieceOf(made.run);
    this.#skew =
      largest /
      Math.max(
        sum(blocks, ({byteLength}) => byteLength),
        1,
      );
    // Fewer rows would not help a piece that is large for its dictionary, which does not count among them.
    if (largest <= mostPieceBytes || bytes <= mostPieceBytes) return made;
    for (const block of blocks) block.release();
    return undefined;
  }

  /** None, where the readers are so many that their shares of a run are too small for an arena. */
  #arenasFor(runBytes: number): PackOptions['arenas'] {
    const arenas = this.host.arenas();
    return arenas && arenas.size * MIN_ARENA_BYTES <= 2 * runBytes ? [...arenas] : undefined;
  }

  /** Lets a kernel go on reading the caller's device memory after it has returned, until `reading` resolves. */
  #borrowing(options: PackOptions): PackOptions {
    const onReading = (finished: Promise<void>): void => {
      const reading = Promise.all([this.#reading, finished.catch((error: unknown) => this.host.failed(error))]).then(
        () => {
          if (this.#reading === reading) this.#reading = undefined;
        },
      );
      this.#reading = reading;
    };
    return {...options, onReading};
  }
}

function largestPieceOf({index}: Run): number {
  let largest = 0;
  for (let at = Piece.Size as number; at < index.length; at += PIECE_WORDS) largest = Math.max(largest, index[at]);
  return largest;
}

/** How far a chunk may exceed its estimate before the kernel cuts it short. */
export function allowanceFor(chunk: Slice): number {
  return Math.ceil(chunk.bytes * 1.25) + KiB;
}
