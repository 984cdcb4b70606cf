import {about, type ExchangeError} from '../errors.js';
import type {Memory} from '../native/block.js';
import {Device} from '../native/device.js';
import {Communicator} from '../transport/communicator.js';
import {requireOneOf} from '../util/arguments.js';
import {ignore} from '../util/async.js';

/** Where a reader's tables end up. A reader shares the fate of the device only once it has a use for it. */
export class TargetMemory {
  readonly #memory: Memory | undefined;
  readonly #device: Device | undefined;
  #stopListening: (() => void) | undefined;

  constructor(
    node: Communicator,
    memory: Memory | undefined,
    private readonly onFault: (error: ExchangeError) => void,
  ) {
    this.#memory = TargetMemory.check(node, memory);
    const device = Communicator.deviceOf(node);
    if (device instanceof Device) this.#device = device;
    this.placeFor('host');
  }

  /** Returns the `memory` option, unless it is malformed or names a device that `node` lacks. */
  static check(node: Communicator, memory: Memory | undefined): Memory | undefined {
    const device = Communicator.deviceOf(node);
    if (memory === 'device' && !(device instanceof Device))
      throw about('tables cannot arrive in device memory', device);
    return memory === undefined ? undefined : requireOneOf<Memory>('memory', memory, ['host', 'device']);
  }

  /** The device that some table has been placed on, or that all were asked for on. */
  get deviceInUse(): Device | undefined {
    return this.#stopListening && this.#device;
  }

  /** Where tables that are sent from a device would arrive, if on one. */
  get deviceIfSent(): Device | undefined {
    return this.#memory === 'host' ? undefined : this.#device;
  }

  /** The device for a table that was sent from `sentFrom`, or undefined for the host. */
  placeFor(sentFrom: Memory): Device | undefined {
    const device = (this.#memory ?? sentFrom) === 'device' ? this.#device : undefined;
    this.#stopListening ??= device?.onFault((error) => queueMicrotask(() => this.onFault(error)));
    return device;
  }

  close(): void {
    this.#stopListening?.();
    this.#stopListening &&= ignore;
  }
}
