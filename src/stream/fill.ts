import type {Device} from '../native/device.js';
import {movePacked, type Packed} from '../table/packed.js';
import {Deferred} from '../util/async.js';
import {arrivalOf} from './arrival.js';
import type {Inbox} from './inbox.js';

/**
 * Puts tables that are made in this process into `inbox`, one ahead of its reader, and then completes it. Stops early
 * if the inbox fails. `placeOn` gives the device that they should be on, if any.
 */
export async function fill(
  inbox: Inbox,
  tables: AsyncIterable<Packed>,
  placeOn: () => Device | undefined,
): Promise<void> {
  const lane = inbox.lane();
  let taken: Deferred | undefined;
  for await (const made of tables) {
    const table = await movePacked(made, placeOn());
    await taken?.promise;
    if (inbox.hasFailed) return table.block.release();
    const {resolve} = (taken = new Deferred());
    inbox.meter.buffer(table.block.byteLength);
    lane.put(
      arrivalOf([table], () => {
        inbox.meter.buffer(-table.block.byteLength);
        resolve();
      }),
    );
  }
  inbox.complete();
}
