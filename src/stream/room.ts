import type {Device} from '../native/device.js';
import type {LinkStream} from '../transport/link-stream.js';
import type {Message} from '../transport/message.js';
import {MiB} from '../util/sizes.js';
import {canGoDirect} from './bodies.js';
import {roomOf} from './sender.js';

/** A body whose pieces are spilled after it was offered passes through the host, however much room its reader has. */
const MOST_DEVICE_ROOM = 64 * MiB;

/** The fields of a request that say how much a body of several tables may cost its reader. */
export interface Room {
  room: number;
  /** If it has more for bodies that go from device to device. */
  deviceRoom: number | undefined;
}

/** The room that `request` gives to bodies on a device, or on the host. */
export type RoomOn = (device: Device | undefined) => number;

export function roomOn(stream: LinkStream, request: Message): RoomOn {
  const room = roomOf(request);
  const deviceRoom = Math.max(
    room,
    request.has('deviceRoom') ? Math.min(request.count('deviceRoom'), MOST_DEVICE_ROOM) : 0,
  );
  return (device) =>
    device && (stream.carrier.handsOver || canGoDirect(stream, device, Infinity)) ? deviceRoom : room;
}
