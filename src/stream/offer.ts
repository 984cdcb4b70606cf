import type {Device} from '../native/device.js';
import type {Body} from '../table/body.js';

/** Tables that are to travel as one body. Until they are taken, they stay with their owner, who may spill them. */
export interface Offer {
  readonly bytes: number;
  /** The body has fewer, if small ones are joined. */
  readonly tables: number;
  /** The device that they were written from, and the one that they are on now. */
  readonly origin: Device | undefined;
  readonly device: Device | undefined;
  readonly isInMemory: boolean;
  /** The partition of every table, in place of those in their headers. */
  readonly partition?: number;
  /** For a call: what was sent with each table. */
  readonly appMetadata?: readonly (Uint8Array | undefined)[];
  /** Offers are taken in order. Gives nothing if there is no memory for the body yet, and calls `retry` once there is. */
  take(retry?: () => void): TakenBody | undefined;
}

export interface TakenBody {
  /** The taker must release its block. It is promised if it has to be read or copied first. */
  readonly body: Body | Promise<Body>;
  /** To be called once the body has been sent or released, or has failed to come. */
  done(): void;
}
