import type {Schema} from 'apache-arrow';
import {failure, quote} from '../errors.js';
import {type Partitioning, Scheme} from '../partition/partitioning.js';
import {SERVER_OPTIONS, type ServerOptions, Store} from '../store/store.js';
import {Shape} from '../table/shape.js';
import {Communicator} from '../transport/communicator.js';
import type {Routes} from '../transport/routes.js';
import {requireFlag, requireObject, requireText} from '../util/arguments.js';
import {ignore, onAbort, signalOf} from '../util/async.js';
import {type CloseOptions, finishClosing} from '../util/closing.js';
import {type OptionNames, warnOfUnknown} from '../util/options.js';
import {deadline, keepAlive} from '../util/timers.js';
import {ExchangeOutput} from './output.js';
import {Producer} from './producer.js';
import {taskRoute} from './task-origin.js';
import {abortUnended, giveUp} from './undelivered.js';

export interface OutputOptions {
  /** Unique on the communicator. It stays taken for ten minutes after the task, so put the attempt in it. */
  taskId: string;
  partitioning: Partitioning;
  /** Default: that of the first write, even one without rows. */
  schema?: Schema;
  /** Keeps what was read, for a reader that starts again, until `release()`. Default: false. */
  retain?: boolean;
  /** Aborts the output. */
  signal?: AbortSignal;
}

const OUTPUT_OPTIONS: OptionNames<OutputOptions> = {
  taskId: true,
  partitioning: true,
  schema: true,
  retain: true,
  signal: true,
};

/** How long a finished task is remembered, so that a late reader hears at once why it gets nothing. */
const TASK_MEMORY = 600_000;

/** Holds the outputs of a process's tasks, under one memory limit, until their readers have taken them. */
export class ExchangeServer {
  readonly #routes: Routes;
  readonly #store: Store;
  readonly #producers = new Map<string, Producer>();
  readonly #undo: (() => void)[];
  #closing: Promise<void> | undefined;

  constructor(node: Communicator, options: ServerOptions = {}) {
    this.#routes = Communicator.hubOf(node).routes;
    warnOfUnknown('ExchangeServer', options, SERVER_OPTIONS);
    this.#store = new Store(options);
    this.#undo = [keepAlive(), Communicator.admit(node, {finish: () => this.#finish(), force: () => this.#force()})];
  }

  createOutput(options: OutputOptions): ExchangeOutput {
    if (this.#closing) throw failure('CLOSED', 'the server is closed');
    requireObject('options', options);
    warnOfUnknown('createOutput()', options, OUTPUT_OPTIONS);
    const retain = requireFlag('retain', options.retain);
    const taskId = requireText('taskId', options.taskId);
    const scheme = Scheme.of(options.partitioning);
    const signal = signalOf(options);
    const label = `task ${quote(taskId)}`;
    const route = taskRoute(taskId);
    if (this.#routes.has(route)) {
      throw failure(
        'ALREADY_EXISTS',
        `${label} exists, or did in the last ten minutes; give each attempt an id of its own`,
        {taskId},
      );
    }

    const producer = new Producer({
      label,
      taskId,
      scheme,
      signature: scheme.signature,
      readers: scheme.count,
      retain,
      store: this.#store,
      shape: options.schema === undefined ? undefined : Shape.of(options.schema),
      describeReader: (partition) => `the reader of partition ${partition}`,
    });
    this.#producers.set(taskId, producer);
    const stopListening = onAbort(signal, (reason) => producer.abort(reason, reason));
    this.#routes.register(route, (stream, request) => producer.attach(stream, request));
    void producer.finished.then(() => {
      stopListening();
      this.#producers.delete(taskId);
      this.#routes.retire(route, producer.refusal, TASK_MEMORY);
    });
    return new ExchangeOutput(producer);
  }

  /**
   * Frees a task's rows: what it retains, and the partitions that nobody is reading. Readers that are under way finish.
   * An unknown task is ignored.
   */
  release(taskId: string): void {
    this.#producers.get(requireText('taskId', taskId))?.release(failure('ABORTED', 'the task was released'));
  }

  /**
   * Aborts the outputs that have not ended, and waits for the others to be delivered once. A reader that has not come
   * is waited for as long as `stallTimeout`.
   */
  close(options?: CloseOptions): Promise<void> {
    return finishClosing(
      () => this.#finish(),
      () => this.#force(),
      options,
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #finish(): Promise<void> {
    return (this.#closing ??= this.#drain());
  }

  async #drain(): Promise<void> {
    const producers = [...this.#producers.values()];
    abortUnended(producers, 'the server was closed before end()');
    for (const producer of producers)
      producer.delivered.then(() => producer.release(failure('ABORTED', 'the server was closed')), ignore);
    const {stallTimeout} = this.#store;
    const cancel = deadline(stallTimeout, () => {
      const error = failure('TIMED_OUT', `no reader had come ${stallTimeout} ms after the server began to close`);
      giveUp(producers, `no reader came within the stallTimeout of ${stallTimeout} ms`, (producer) =>
        producer.release(error),
      );
    });
    await Promise.all(producers.map((producer) => producer.finished));
    cancel();
    await this.#store.space.vacated();
    for (const step of this.#undo) step();
  }

  #force(): void {
    giveUp(this.#producers.values(), 'its time ran out', (producer) =>
      producer.abort('the server was closed before its rows were delivered'),
    );
  }
}
