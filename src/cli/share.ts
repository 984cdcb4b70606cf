// One rank's part in a shuffle: reads its share of the input, and writes the partitions that it receives.
import {rmSync} from 'node:fs';
import {join} from 'node:path';
import {Group} from '../cluster/group.js';
import {about, ExchangeError, hasCode} from '../errors.js';
import {Device} from '../native/device.js';
import {hash} from '../partition/hash.js';
import {keep} from '../table/combine.js';
import {AS_SLICE, asInput, type TableInput} from '../table/inputs.js';
import {decodeSchemaMessage} from '../table/ipc/schema.js';
import {PackedTable} from '../table/packed-table.js';
import {schemaSlice, type Slice} from '../table/slice.js';
import {Communicator} from '../transport/communicator.js';
import type {Assignment, WorkerResult} from './assignment.js';
import {readShare} from './inputs/plan.js';
import {PartFile, partName} from './outputs/part-file.js';

const PROGRESS_INTERVAL = 100;

async function upload(slice: Slice, device: number): Promise<PackedTable> {
  using onHost = PackedTable.adopt(await keep(slice));
  return await onHost.toDevice({device});
}

const bufferWithin = (memoryLimit: number): number => Math.ceil(memoryLimit / 4);

export function joinWorkers(memoryLimit: number): Promise<Group> {
  // Every reader moves, however slow the disk; only a death, which is noticed anyway, could stall a write.
  return Group.join({
    memoryLimit: Math.max(memoryLimit - bufferWithin(memoryLimit), 1),
    spill: false,
    stallTimeout: Infinity,
  });
}

/** Whether a failure is only the echo of another rank's. */
export function isEcho(error: unknown): boolean {
  return error instanceof ExchangeError && (error.remote || error.code === 'PEER_LOST');
}

function deviceNumberOf({node}: Group): number {
  const device = Communicator.deviceOf(node);
  if (device instanceof Device) return device.number;
  throw about('--device needs a GPU', device);
}

export async function doShare(
  group: Group,
  job: Assignment,
  onProgress?: (rows: number) => void,
): Promise<WorkerResult> {
  const {shape} = decodeSchemaMessage(Buffer.from(job.schema, 'base64'));
  const bufferBytes = bufferWithin(job.memoryLimit);
  const device = job.onDevice ? deviceNumberOf(group) : undefined;

  const parts = new Map<number, PartFile>();
  /** The file whose rows the kernel is checking and packing. */
  let packing: string | undefined;
  async function* share(): AsyncGenerator<TableInput> {
    yield asInput(schemaSlice(shape));
    for await (const {path, slice} of readShare(job.input, shape, group.rank, group.size)) {
      packing = path;
      using uploaded = device === undefined ? undefined : await upload(slice, device);
      yield uploaded ?? asInput(slice);
      packing = undefined;
    }
  }

  const stop = new AbortController();
  const received = group.shuffle(share(), hash(job.keys, job.partitions, {algorithm: job.algorithm}), {
    bufferBytes,
    signal: stop.signal,
  });
  const progress = setInterval(() => onProgress?.(received.stats().rows), PROGRESS_INTERVAL);
  try {
    // Only once the call is made, so that the other ranks hear of a folder that this one cannot write to.
    for (let partition = group.rank; partition < job.partitions; partition += group.size) {
      parts.set(partition, new PartFile(join(job.folder, partName(partition, 'arrow')), shape));
    }
    for await (const table of received) {
      await parts.get(table.partition as number)?.add(table[AS_SLICE]());
      table.free();
    }
  } catch (error) {
    stop.abort(error);
    throw packing && hasCode(error, 'CORRUPT_DATA') ? about(packing, error) : error;
  } finally {
    clearInterval(progress);
  }
  const transports = group.node.stats().peers.map(({transport}) => transport);

  for (const part of parts.values()) {
    await part.finish();
    if (job.format === 'arrow') continue;
    await (await import('./outputs/parquet.js')).convertToParquet(part, shape, part.path.replace(/arrow$/, 'parquet'));
    rmSync(part.path);
  }
  const partitions = Array.from(parts, ([partition, {rows}]): [number, number] => [partition, rows]);
  return {partitions, bytes: received.stats().bytes, transports, device};
}
