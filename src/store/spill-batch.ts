import type {Block} from '../native/block.js';
import {windowFor} from '../stream/sender.js';
import {type Entry, holdingOf} from './entry.js';
import {encodeIndex, encodeTables, recordAt, recordsToIndex} from './records.js';
import type {Shelf} from './shelf.js';
import type {Extent} from './spill-file.js';
import type {TableLog} from './table-log.js';

/** A log's oldest tables in memory, from number `first`. Readers may take them while they are being spilled. */
export interface Portion {
  log: TableLog;
  first: number;
  entries: Entry[];
}

/** Moves the tables that are on a device to the host. */
export async function park(portions: readonly Portion[]): Promise<void> {
  const moving = portions.flatMap(({log, first, entries}) =>
    entries.flatMap((entry, i) => (holdingOf(entry).isParked ? [] : {log, number: first + i, entry})),
  );
  await withHostCopies(
    moving.map(({entry}) => entry),
    (blocks) => moving.forEach(({log, number}, i) => log.park(number, blocks[i].share())),
  );
}

/** Moves the tables to disk, in two writes: their bodies, then the records that list them. A failure moves nothing. */
export async function writeOut(shelf: Shelf, portions: readonly Portion[]): Promise<void> {
  const file = shelf.fileForWriting();
  try {
    await withHostCopies(
      portions.flatMap(({entries}) => entries),
      async (blocks) => {
        const bodies = await file.append(blocks);
        let done = 0;
        const drafts = portions.flatMap((portion) =>
          draftRecords(portion, bodies.slice(done, (done += portion.entries.length))),
        );
        const extents = await file.append(drafts.map(({bytes}) => bytes));
        drafts.forEach(({commit}, i) => commit(extents[i]));
      },
    );
  } finally {
    file.letGo();
  }
}

interface Draft {
  bytes: Uint8Array;
  commit: (extent: Extent) => void;
}

function draftRecords({log, first, entries}: Portion, bodies: readonly Extent[]): Draft[] {
  const drafts: Draft[] = [];
  // One new record may complete a run at every level, so as many indexes are written as are due.
  for (let records = log.records.all(), run; (run = recordsToIndex(records));) {
    const [{first: from, level}, {end}] = [run[0], run[run.length - 1]];
    drafts.push({bytes: encodeIndex(run), commit: (extent) => log.addIndex(recordAt(extent, from, end, level + 1))});
    records = records.filter((record) => record.first >= end);
  }
  // A reader holds a record's headers as it does those that are announced.
  const count = windowFor(entries[0].shape);
  for (let at = 0; at < entries.length; at += count) {
    const places = bodies.slice(at, at + count);
    drafts.push({
      bytes: encodeTables(entries.slice(at, at + count), places),
      commit: (extent) => log.moveToDisk(recordAt(extent, first + at, first + at + places.length, 0), places),
    });
  }
  return drafts;
}

async function withHostCopies(
  entries: readonly Entry[],
  use: (blocks: Block[]) => void | Promise<void>,
): Promise<void> {
  const loans = entries.map((entry) => holdingOf(entry).lend());
  const copies = await Promise.allSettled(loans.map(({block}) => block.into(undefined)));
  try {
    await use(
      copies.map((copy) => {
        if (copy.status === 'rejected') throw copy.reason;
        return copy.value;
      }),
    );
  } finally {
    for (const copy of copies) if (copy.status === 'fulfilled') copy.value.release();
    for (const loan of loans) loan.gone();
  }
}
