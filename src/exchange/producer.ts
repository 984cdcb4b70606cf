import {setImmediate} from 'node:timers/promises';
import {about, ExchangeError, failure, hasCode, messageOf} from '../errors.js';
import {FaultWatch} from '../native/device.js';
import type {Scheme} from '../partition/partitioning.js';
import type {Account, Writer} from '../store/budget.js';
import type {Store} from '../store/store.js';
import {requireSendable} from '../stream/limits.js';
import {roomOn} from '../stream/room.js';
import {type ExchangeStats, Meter} from '../stream/stats.js';
import {pinned, slicesInMemory, slicesOf, type Tables} from '../table/inputs.js';
import {Pins} from '../table/pins.js';
import type {Shape} from '../table/shape.js';
import {conform, type Slice} from '../table/slice.js';
import type {LinkStream} from '../transport/link-stream.js';
import type {Message} from '../transport/message.js';
import {Deferred, ignore, onAbort} from '../util/async.js';
import {isTurnOverdue} from '../util/timers.js';
import {Turns} from '../util/turns.js';
import {Batcher} from './batcher.js';
import type {Destination} from './destination.js';
import {FanOut} from './fan-out.js';

export interface ProducerOptions {
  /** For messages. */
  label: string;
  taskId?: string;
  scheme: Scheme;
  signature: string;
  readers: number;
  retain?: boolean;
  store: Store;
  shape?: Shape;
  onSpill?: (bytes: number) => void;
  /** Names a reader in messages. */
  describeReader(index: number): string;
}

/** The life of one output: its writes, in order, then its end or its abort, and the fate of its readers. */
export class Producer {
  readonly #meter = new Meter();
  readonly #writes = new Turns();
  readonly #controller = new AbortController();
  readonly #delivered = new Deferred();
  readonly #finished = new Deferred();
  readonly #account: Account;
  readonly #fanOut: FanOut;
  readonly #faults = new FaultWatch((error) => this.abort(error));
  #batcher: Batcher | undefined;
  #ending: Promise<void> | undefined;
  #isComplete = false;
  #released: ExchangeError | undefined;
  /** Set on abort, or when every reader has left. */
  #stopped: {reason: unknown} | undefined;
  #interruptPull: (reason: unknown) => void = ignore;
  /** What this side's calls reject with, and what readers hear. */
  #aborted: {local: unknown; remote: ExchangeError} | undefined;

  constructor(private readonly options: ProducerOptions) {
    const {budget} = options.store;
    this.#account = budget.open(this.#asWriter());
    this.#fanOut = new FanOut({
      ...options,
      account: this.#account,
      meter: this.#meter,
      readerWaits: () => {
        this.#batcher?.noteWaitingReader();
        budget.noteWaitingReader(this.#account);
      },
      readersChanged: () => this.#updateShare(),
      delivered: () => this.#delivered.resolve(),
      settled: (destination, error) => this.#onSettled(destination, error),
    });
    void this.finished.then(() => {
      this.#faults.stop();
      budget.close(this.#account);
    });
    try {
      if (options.shape) this.#start(options.shape);
    } catch (error) {
      budget.close(this.#account);
      throw error;
    }
  }

  /** Aborts when there is no point in writing more. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get delivered(): Promise<void> {
    return this.#delivered.promise;
  }

  /** Resolves once no reader is being served or waited for, whatever became of them, and nothing is retained. */
  get finished(): Promise<void> {
    return this.#finished.promise;
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  get isWriting(): boolean {
    return !this.#writes.isIdle;
  }

  get label(): string {
    return this.options.label;
  }

  /** The rows of the partitions that are still to be read to their end for the first time. */
  get undeliveredRows(): number {
    return this.#fanOut.undeliveredRows;
  }

  /** What a reader that comes too late should hear. */
  get refusal(): ExchangeError {
    if (this.#aborted) return this.#aborted.remote;
    if (this.#released) return failure('ABORTED', this.#released.message);
    return this.#fanOut.destinations.every(({peer}) => peer)
      ? failure('ALREADY_EXISTS', 'the task has finished, and each of its partitions has had its reader')
      : failure('ABORTED', 'the producer gave up waiting for its readers');
  }

  /** The route's handler. */
  attach(stream: LinkStream, request: Message): void {
    if (this.#aborted || this.#released) throw this.refusal;
    const {destinations} = this.#fanOut;
    const index = request.count('partition');
    if (index >= destinations.length) {
      throw failure(
        'INVALID_ARGUMENT',
        `there is no partition ${index}; the task has partitions 0 to ${destinations.length - 1}`,
      );
    }
    destinations[index].attach(stream, roomOn(stream, request));
  }

  async write(input: Tables, signal?: AbortSignal): Promise<void> {
    this.#throwIfAborted();
    if (this.#ending) throw failure('CLOSED', `${this.options.label} has ended, and takes no more writes`);
    if (!signal?.aborted && this.#tryWrite(input)) return isTurnOverdue() ? setImmediate() : undefined;
    const stopListening = onAbort(signal, (reason) => this.abort(reason, reason));
    // The caller may free a table while this write waits for its turn.
    const pins = new Pins();
    const held = pinned(input, pins, {trims: true});
    let reading: Promise<unknown> | undefined;
    const write = async (): Promise<void> => {
      try {
        await this.#write(held);
      } finally {
        reading = this.#batcher?.reading;
      }
    };
    try {
      await this.#writes.add(() => this.#guarded(write));
    } finally {
      // Outside the queue, so that the next write's batch is counted while this one's rows move.
      if (reading) await reading;
      pins.release();
      stopListening();
    }
    if (reading) this.#throwIfAborted();
  }

  end(): Promise<void> {
    this.#ending ??= this.#writes.add(async () => {
      await this.#guarded(() => this.#batcher?.flush());
      this.#isComplete = true;
      this.#updateShare();
      this.#fanOut.end();
    });
    this.#ending.catch(ignore);
    return this.#ending;
  }

  /** `local` is what this side's calls reject with, if not the error that readers get. */
  abort(reason: unknown, local?: unknown): void {
    // Once everything has been delivered, there is nothing left to abort.
    if (this.#aborted || (this.#fanOut.isSettled && this.#isComplete)) return;
    const {label, taskId} = this.options;
    // A failed device is the producer's own news, and tells an engine not to retry in that process.
    const isFault = hasCode(reason, 'DEVICE_ERROR') && !reason.remote;
    const message = reason === undefined ? 'aborted' : `aborted: ${messageOf(reason)}`;
    const remote = failure(isFault ? reason.code : 'ABORTED', message, {cause: reason});
    this.#aborted = {remote, local: local ?? about(label, remote, {taskId})};
    this.#delivered.reject(this.#aborted.local);
    this.#stop(this.#aborted.local);
    this.#fanOut.lose(remote);
  }

  /** Stops retaining, and drops the partitions that nobody is reading. `error` is for those that never had a reader. */
  release(error: ExchangeError): void {
    // What became of a task that has finished stays as it is.
    if (this.#fanOut.isSettled) return;
    this.#released ??= error;
    this.#fanOut.stopRetaining();
    for (const destination of this.#fanOut.destinations) destination.stopWaiting(error);
  }

  /** Stops waiting for one reader, if it has not come. */
  loseAbsent(error: ExchangeError, index: number): void {
    this.#fanOut.destinations[index].stopWaiting(error);
  }

  stats(): ExchangeStats & {partitions: ExchangeStats[]} {
    return {...this.#meter.read(), partitions: this.#fanOut.partitionStats()};
  }

  /** Takes a small table on the spot, if nothing is before it. */
  #tryWrite(input: Tables): boolean {
    const batcher = this.#batcher;
    if (!batcher || batcher.shape.hasDictionary || this.#stopped || !this.#writes.isIdle) return false;
    try {
      const slices = slicesInMemory(input);
      return slices?.length === 1 && batcher.tryAdd(conform(slices[0], batcher.shape));
    } catch (error) {
      this.abort(error);
      throw error;
    }
  }

  async #write(input: Tables): Promise<void> {
    let items: AsyncIterator<unknown> | undefined;
    const slices = slicesOf(input, {trims: true, onIterator: (iterator) => (items = iterator)});
    let next: IteratorResult<Slice, void> | undefined;
    try {
      while (!(next = await this.#pull(slices)).done) {
        await this.#add(next.value);
        if (next.value.device) await this.#batcher?.reading;
      }
    } finally {
      // Not awaited: the caller's iterator may be stuck, which is why the write is being abandoned. It is also told
      // directly, since our generator would pass the word on only after its next item.
      slices.return().catch(ignore);
      if (this.#stopped && !next?.done) new Promise((resolve) => resolve(items?.return?.())).catch(ignore);
    }
  }

  #pull(slices: AsyncIterator<Slice, void>): Promise<IteratorResult<Slice, void>> {
    return new Promise((resolve, reject) => {
      if (this.#stopped) throw this.#stopped.reason;
      this.#interruptPull = reject;
      slices.next().then(resolve, reject);
    });
  }

  /** Cuts short whatever a write is waiting for, other than the kernel, which may be reading the caller's memory. */
  #stop(reason: unknown): void {
    if (this.#stopped) return;
    this.#stopped = {reason};
    this.#interruptPull(reason);
    this.#batcher?.stop(reason);
    this.#controller.abort(reason);
  }

  #add(slice: Slice): Promise<void> {
    if (this.#stopped) throw this.#stopped.reason;
    this.#faults.add(slice.device);
    const batcher = this.#batcher ?? this.#start(slice.shape);
    return batcher.add(conform(slice, batcher.shape));
  }

  /** A step that fails aborts the output. One that is cut short because every reader has left succeeds. */
  async #guarded(step: () => Promise<void> | undefined): Promise<void> {
    try {
      if (!this.#stopped) await step();
    } catch (error) {
      if (this.#stopped && error === this.#stopped.reason) return this.#throwIfAborted();
      this.abort(error);
      throw error;
    }
    this.#throwIfAborted();
  }

  #throwIfAborted(): void {
    if (this.#aborted) throw this.#aborted.local;
  }

  #start(shape: Shape): Batcher {
    requireSendable(shape);
    const fanOut = this.#fanOut;
    this.#batcher = new Batcher(shape, this.options.scheme.placement(shape), {
      account: this.#account,
      meter: this.#meter,
      buckets: fanOut.buckets,
      arenas: () => fanOut.arenas,
      emit: (run) => fanOut.emit(run),
      hasWaitingReader: () => fanOut.hasWaitingReader,
      failed: (error) => this.abort(error),
    });
    fanOut.setShape(shape);
    return this.#batcher;
  }

  #asWriter(): Writer {
    const {label, taskId} = this.options;
    return {
      isEmptyWhileReaderWaits: () => this.#meter.bufferedBytes === 0 && this.#fanOut.hasWaitingReader,
      fullest: () => {
        const {partition, bytes, peer} = this.#fanOut.fullest();
        const reader = peer === undefined ? 'which has no reader' : `whose reader at ${peer} takes nothing`;
        return {bytes, description: `${label}, partition ${partition}, ${reader}`};
      },
      gatheredBytes: () => this.#batcher?.gatheredBytes ?? 0,
      flush: async () => this.#batcher?.flush().catch(ignore),
      denied: (reason) => {
        const error = about(label, reason, {taskId});
        this.abort(error, error);
      },
    };
  }

  #updateShare(): void {
    this.options.store.budget.setShare(this.#account, this.#fanOut.hasReader && !this.#isComplete);
  }

  #onSettled({index, peer}: Destination, error: ExchangeError | undefined): void {
    const {label, taskId} = this.options;
    if (error && !this.#aborted) {
      const reader = `${this.options.describeReader(index)}${peer === undefined ? '' : ` at ${peer}`}`;
      this.#delivered.reject(about(`${label} lost ${reader}`, error, {taskId, peer}));
    }
    if (!this.#fanOut.isSettled) return;
    if (!this.#fanOut.destinations.some(({fate}) => fate === 'read')) {
      this.#stop(failure('CLOSED', `every reader of ${label} has left`, {taskId}));
    }
    this.#delivered.resolve();
    this.#finished.resolve();
  }
}
