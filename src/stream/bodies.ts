import {asExchangeError} from '../errors.js';
import {Block} from '../native/block.js';
import type {Device} from '../native/device.js';
import type {Body} from '../table/body.js';
import type {LinkStream} from '../transport/link-stream.js';
import {ignore} from '../util/async.js';
import {warnOnce} from '../util/warnings.js';

// How a body gets between device memory and a link. UCX ignores CUDA's streams, so it is given only memory that is
// ready. Bodies are made ready side by side, so that one's copy overlaps another's transfer, and then go in order.

/** Whether `stream` can move so many bytes of `device` without the host, if the other side can too. */
export function canGoDirect({carrier}: LinkStream, device: Device | undefined, bytes: number): boolean {
  const {directDevice, minDirectBytes = 0} = carrier;
  if (!device || !directDevice || bytes < minDirectBytes) return false;
  if (device !== directDevice) warnOfOtherDevice(device, directDevice);
  return device === directDevice;
}

/** A rank takes its GPU by its place on the host, while other libraries go on allocating on GPU 0. */
function warnOfOtherDevice({number: theirs}: Device, {number: ours}: Device): void {
  const problem = `gpu-exchange sends tables on GPU ${theirs} through the host, because the communicator has GPU ${ours}`;
  const remedy = `Make them on GPU ${ours}, or show each process only its own GPU with CUDA_VISIBLE_DEVICES.`;
  warnOnce('GPU_EXCHANGE_OTHER_DEVICE', `${problem}. ${remedy}`);
}

/** Hands blocks to a stream in the order in which they were added. A block that cannot be made ready fails the stream. */
class InTurn {
  #last: Promise<unknown> | undefined;

  constructor(private readonly stream: LinkStream) {}

  get isEmpty(): boolean {
    return this.#last === undefined;
  }

  /** `use` takes over the block. Resolves to undefined if the stream is over before its turn. */
  async add<Prepared extends Block | undefined, T>(
    preparing: Promise<Prepared>,
    use: (block: Prepared) => Promise<T>,
  ): Promise<T | undefined> {
    const prepared = preparing.catch((error: unknown) => void this.stream.fail(asExchangeError(error)));
    const turn = Promise.all([prepared, this.#last]).then(([block]) => {
      if (this.#last === last) this.#last = undefined;
      if (!this.stream.isOver) return {result: use(block as Prepared)};
      return void block?.release();
    });
    const last: Promise<unknown> = (this.#last = turn.catch(ignore));
    return (await turn)?.result;
  }
}

async function whenReady(block: Block): Promise<Block> {
  try {
    await block.ready();
    return block;
  } catch (error) {
    block.release();
    throw error;
  }
}

export interface Route {
  /** Where the body was when it was offered, and whether it was agreed to go from there without the host. */
  device: Device | undefined;
  direct: boolean;
  /** Called in order, just before the body is sent. */
  describe(body: Body): void;
}

export class OutgoingBodies {
  readonly #turns: InTurn;

  constructor(private readonly stream: LinkStream) {
    this.#turns = new InTurn(stream);
  }

  /** Takes over `body`. Resolves once it is out of our hands. */
  send(body: Body | Promise<Body>, route: Route): Promise<void> {
    const {stream} = this;
    const device = stream.carrier.handsOver ? undefined : route.device;
    let made: Body;
    const transfer = (block: Block): Promise<void> => {
      route.describe(made);
      return stream.sendBody(block);
    };
    if (!device && !(body instanceof Promise) && this.#turns.isEmpty) return transfer((made = body).block);
    const making = Promise.resolve(body).then((result) => (made = result).block);
    if (!device) return this.#turns.add(making, transfer);

    // The tables may have left the device since they were offered.
    const outgoing = making.then((block) =>
      route.direct ? block.into(device) : block.device ? block.intoPinned() : block,
    );
    const sending = this.#turns.add(outgoing.then(whenReady), (ready) => {
      if (route.direct || made.block.device)
        stream.countDeviceBytes(route.direct ? 'direct' : 'staged', ready.byteLength);
      return transfer(ready);
    });
    // After a fault, UCX never finishes a direct transfer.
    return new Promise((resolve) => void sending.finally(device.onFault(() => resolve())).then(resolve, resolve));
  }
}

export class IncomingBodies {
  readonly #turns: InTurn;

  constructor(private readonly stream: LinkStream) {
    this.#turns = new InTurn(stream);
  }

  /**
   * The next body, on `device` or the host, or undefined if it will never come. `posted` is called, in order, once the
   * peer may send it.
   */
  async receive(
    bytes: number,
    device: Device | undefined,
    direct: boolean,
    posted: () => void,
  ): Promise<Block | undefined> {
    const {stream} = this;
    const post = (target?: Block): Promise<Block | undefined> => {
      const arriving = stream.receiveBody(bytes, target);
      posted();
      return arriving;
    };
    const target =
      device && !stream.carrier.handsOver ? Block.allocateFor(device, bytes, direct ? 'device' : 'host') : undefined;
    const block = await (target || !this.#turns.isEmpty
      ? this.#turns.add(target?.then(whenReady) ?? Promise.resolve(undefined), post)
      : post());
    if (block && target) stream.countDeviceBytes(direct ? 'direct' : 'staged', bytes);
    return block?.device === device ? block : block?.into(device);
  }

  /** Like `receive()`, for a body whose bytes have come in its message. */
  async receiveInline(bytes: Uint8Array, device: Device | undefined, posted: () => void): Promise<Block> {
    if (this.#turns.isEmpty) posted();
    else await this.#turns.add(Promise.resolve(undefined), () => Promise.resolve(posted()));
    if (device && !this.stream.carrier.handsOver) this.stream.countDeviceBytes('staged', bytes.length);
    return Block.copyOf(bytes).into(device);
  }
}
