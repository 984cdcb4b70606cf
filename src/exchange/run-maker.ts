import {MIN_ARENA_BYTES} from '../native/arena.js';
import type {Device} from '../native/device.js';
import {type ArenaHandle, type NativePlacement, Rule} from '../native/types.js';
import {bodyOf} from '../table/body.js';
import {pack, type PackOptions, packRun} from '../table/kernel.js';
import type {Outcome} from '../table/outcome.js';
import {type Packed, sharePacked} from '../table/packed.js';
import {type Run, runOfOne} from '../table/run.js';
import type {Shape} from '../table/shape.js';
import {packedSlice, type Slice} from '../table/slice.js';
import {KiB, MiB, sum} from '../util/sizes.js';
import {RunSizes} from './run-sizes.js';

/**
 * Below these sizes a write is copied on the event loop, since a hand-off to another thread would cost more. The larger
 * is for rows that go out as the table that they are gathered in, and so are not copied again.
 */
const COPIED_AT_ONCE = {toPartition: 512 * KiB, toSend: 1.25 * MiB};

export interface RunMakerHost {
  readonly memoryLimit: number;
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

  /** Whether host rows are worth gathering with others on the spot. */
  isCopiedAtOnce(slice: Slice): boolean {
    const {largeWriteBytes, gatheredTableBytes} = this.sizesFor(undefined);
    if (slice.bytes < Math.min(COPIED_AT_ONCE.toPartition, largeWriteBytes)) return true;
    if (this.placement.rule !== Rule.Single || this.host.buckets === undefined || this.isRunAlready(slice))
      return false;
    return slice.bytes < Math.min(COPIED_AT_ONCE.toSend, gatheredTableBytes / 3);
  }

  /** Copies `chunk` as one table, to be partitioned later. It may take fewer rows, if they are larger than was estimated. */
  copy(chunk: Slice): Promise<Outcome> {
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
    if (slices.length === 0) return 0;
    const budgetBytes = chunk && allowanceFor(chunk);
    try {
      return await this.#scatter(slices, budgetBytes, emit);
    } catch (error) {
      // Dictionaries that cannot be unified, such as those that outgrow their indices, can still travel apart.
      if (!this.shape.hasDictionary || slices.length === 1) throw error;
      let taken = 0;
      for (const slice of slices) taken = await this.#scatter([slice], slice === chunk ? budgetBytes : undefined, emit);
      return taken;
    }
  }

  /** Makes one run. `budgetBytes` may cut the last slice short, so it returns how many rows it took of that. */
  async #scatter(slices: Slice[], budgetBytes: number | undefined, emit: (run: Run) => void): Promise<number> {
    const {rule, partitions, ties} = this.placement;
    // These two count rows, and carry on from one run to the next.
    const period = rule === Rule.RoundRobin ? partitions : ties && 2 ** 32;
    const placement = period ? {...this.placement, seed: this.#rowsPlaced % period} : this.placement;
    const sizes = this.sizesFor(slices[0].device);
    const arrangement = this.host.buckets === undefined ? undefined : sizes.arrangementFor(this.host.buckets);
    const arenas = this.#arenasFor(sum(slices, ({bytes}) => bytes));
    const options = this.#borrowing({placement, arrangement, arenas, budgetBytes, pieceBytes: sizes.pieceBytes});
    const {run, rowsTaken} = await packRun(this.shape, slices, options);
    this.#rowsPlaced += sum(slices.slice(0, -1), ({rows}) => rows) + rowsTaken;
    emit(run);
    return rowsTaken;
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

/** How far a chunk may exceed its estimate before the kernel cuts it short. */
export function allowanceFor(chunk: Slice): number {
  return Math.ceil(chunk.bytes * 1.25) + KiB;
}
