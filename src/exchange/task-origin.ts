import {setTimeout} from 'node:timers/promises';
import {failure, hasCode, quote} from '../errors.js';
import type {Room} from '../stream/room.js';
import type {Hub} from '../transport/hub.js';
import type {Link} from '../transport/link.js';
import type {LinkStream} from '../transport/link-stream.js';
import {Deferred, ignore} from '../util/async.js';
import {deadline} from '../util/timers.js';
import type {Origin} from './reader.js';

/** A producer task: the address of its communicator, and its id there. */
export interface Source {
  address: string;
  taskId: string;
}

const FIRST_REDIAL = 5;
const SLOWEST_REDIAL = 250;

export function taskRoute(taskId: string): string {
  return `exchange/${taskId}`;
}

/** A partition of a task that may not have started yet, in a process that may not be listening yet. */
export class TaskOrigin implements Origin {
  readonly label: string;
  readonly context: {peer: string; taskId: string};
  readonly #stream = new Deferred<LinkStream>();
  #opened: LinkStream | undefined;
  #problem = 'the handshake was not answered';
  #expired = false;
  #cancelDeadline = ignore;

  constructor(
    private readonly hub: Hub,
    private readonly source: Source,
    private readonly partition: number,
    private readonly openTimeout: number,
  ) {
    this.label = `task ${quote(source.taskId)} at ${source.address}`;
    this.context = {peer: source.address, taskId: source.taskId};
  }

  open(room: Room): Promise<LinkStream> {
    this.#cancelDeadline = deadline(this.openTimeout, () => this.#expire());
    this.#openStream(room).catch((error: unknown) => {
      this.#cancelDeadline();
      this.#stream.reject(error);
    });
    return this.#stream.promise;
  }

  accepted(): void {
    this.#cancelDeadline();
  }

  async #openStream(room: Room): Promise<void> {
    for (let pause = FIRST_REDIAL; !this.#expired; pause = Math.min(pause * 2, SLOWEST_REDIAL)) {
      const link = await this.#tryDial();
      if (link?.isOpen && !(this.#expired as boolean)) {
        this.#opened = link.open(taskRoute(this.source.taskId), {partition: this.partition, ...room});
        return this.#stream.resolve(this.#opened);
      }
      await setTimeout(pause, undefined, {ref: false});
    }
  }

  async #tryDial(): Promise<Link | undefined> {
    try {
      return await this.hub.connect(this.source.address);
    } catch (error) {
      if (!hasCode(error, 'UNREACHABLE')) throw error;
      this.#problem = error.message;
      return undefined;
    }
  }

  #expire(): void {
    this.#expired = true;
    const within = `within the openTimeout of ${this.openTimeout} ms`;
    this.#opened?.fail(failure('NOT_FOUND', `the task did not start ${within}`));
    this.#stream.reject(failure('UNREACHABLE', `it could not be reached ${within} (${this.#problem})`));
  }
}
