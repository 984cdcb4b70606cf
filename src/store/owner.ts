import type {Device} from '../native/device.js';
import type {Meter, PartitionMeters} from '../stream/stats.js';
import type {Account} from './budget.js';
import type {FileSeries} from './spill-space.js';

/** The output, or the spool of a sort, on whose account a log's runs are kept. */
export interface Owner {
  readonly label: string;
  readonly account: Account;
  /** Counts whole blocks, which is the memory that is really held. */
  readonly meter: Meter;
  /** Count the pieces that wait for each partition's reader. */
  readonly partitions?: PartitionMeters;
  readonly files: FileSeries;
  spilled(bytes: number): void;
  /** A partition has fewer tables and bytes than were counted, since some of its pieces have been joined. */
  joined?(partition: number, tables: number, bytes: number): void;
}

/** Counts rows that have come onto `device` or the host, or with a negative amount, that have left it. */
export function countBytes({meter, account}: Owner, bytes: number, device?: Device): void {
  meter.buffer(bytes);
  account.adjust(bytes * account.budget.memory.weightOf(device));
}
