import {makeVector, type RecordBatch, Table} from 'apache-arrow';
import type {Group} from '../../cluster/group.js';
import {failure} from '../../errors.js';
import {ExchangeSource} from '../../exchange/client.js';
import {ExchangeServer} from '../../exchange/server.js';
import {hash} from '../../partition/hash.js';
import {partition} from '../../partition/partition.js';
import {single} from '../../partition/partitioning.js';
import {concat} from '../../table/concat.js';
import {PackedTable} from '../../table/packed-table.js';
import {KiB, MiB, sum} from '../../util/sizes.js';
import {intRows, ROW_BYTES, stringRows} from './rows.js';

const BATCH_BYTES = 8 * MiB;
const PASSES = 3;

export interface Figure {
  work: string;
  bytesPerSecond: number;
}

/** Measures, on every rank of a group at once. Rank 0's figures count. */
export class Measures {
  readonly #table: Table;
  #tasks = 0;

  constructor(
    private readonly group: Group,
    private readonly bytes: number,
  ) {
    const rows = Math.ceil(bytes / ROW_BYTES);
    this.#table = intRows(rows);
  }

  async *all(): AsyncGenerator<Figure, void> {
    const {size} = this.group;
    for (const count of [8, 200]) yield await this.#partition(count);
    for (const batchBytes of [4 * KiB, 64 * KiB, MiB, 16 * MiB]) yield await this.#transfer(batchBytes);
    for (const batchBytes of [MiB, 16 * MiB]) yield await this.#transfer(batchBytes, 'packed');
    for (const count of new Set([Math.max(8, size), Math.max(1000, size)]))
      yield await this.#shuffle(count, BATCH_BYTES);
    yield await this.#shuffle(Math.max(8, size), 2048 * ROW_BYTES);
    const strings = stringRows(this.#table.numRows, BATCH_BYTES / ROW_BYTES);
    for (const count of [8, 200]) yield await this.#partition(count, strings);
    yield await this.#shuffle(Math.max(8, size), BATCH_BYTES, strings);
  }

  #partition(count: number, strings?: RecordBatch[]): Promise<Figure> {
    const batches = strings ?? this.#batches(BATCH_BYTES);
    return this.#time(`partition(), ${count} ways${strings ? ', strings' : ''}`, this.bytes, async () => {
      for (const batch of this.group.rank === 0 ? batches : []) {
        expectRows(await countRows(await partition(batch, hash(['a'], count))), batch.numRows);
      }
    });
  }

  /** From the last rank, which is on another host if any is. */
  async #transfer(batchBytes: number, kind: 'batches' | 'packed' = 'batches'): Promise<Figure> {
    const {rank, size, node, addresses} = this.group;
    const batches = this.#batches(batchBytes).slice(0, 8192);
    const rows = sum(batches, ({numRows}) => numRows);
    const input =
      kind === 'packed' && rank === size - 1
        ? await Promise.all(batches.map((batch) => PackedTable.from(batch)))
        : batches;
    const address = addresses[size - 1];
    const transport = node.stats().peers.find((peer) => peer.address === address)?.transport;
    const shown = batchBytes < MiB ? `${batchBytes / KiB} KiB` : `${batchBytes / MiB} MiB`;
    const server = new ExchangeServer(node);
    const pass = async (): Promise<void> => {
      const taskId = `bench ${this.#tasks++}`;
      if (rank === 0) expectRows(await countRows(new ExchangeSource(node, {address, taskId, partition: 0})), rows);
      if (rank !== size - 1) return;
      const output = server.createOutput({taskId, partitioning: single()});
      for (const batch of input) await output.write(batch);
      await output.end();
    };
    const work = `rank ${size - 1} to rank 0 over ${transport}, ${shown} ${kind}`;
    return this.#time(work, rows * ROW_BYTES, pass).finally(() => server.close());
  }

  async #shuffle(count: number, batchBytes: number, strings?: RecordBatch[]): Promise<Figure> {
    const {group} = this;
    const batches = strings ?? this.#batches(batchBytes);
    const variant = batchBytes === BATCH_BYTES ? '' : `, batches of ${batchBytes / ROW_BYTES} rows`;
    const work = `shuffle(), ${group.size} ranks, ${count} partitions${variant}${strings ? ', strings' : ''}`;
    let rows = 0;
    const figure = await this.#time(work, this.bytes * group.size, async () => {
      rows = await countRows(group.shuffle(batches, hash(['a'], count)));
    });
    const counts = (await concat(group.allGather(new Table({rows: makeVector(Float64Array.of(rows))})))).toArrow();
    expectRows(sum(counts.getChildAt(0) ?? [], Number), this.#table.numRows * group.size);
    return figure;
  }

  #batches(bytes: number): RecordBatch[] {
    const [[all], rows] = [this.#table.batches, bytes / ROW_BYTES];
    return Array.from({length: Math.ceil(all.numRows / rows)}, (_, i) => all.slice(i * rows, (i + 1) * rows));
  }

  /** The median of the passes after one to warm up, each of which ends when the last rank has finished. */
  async #time(work: string, bytes: number, pass: () => Promise<void>): Promise<Figure> {
    const times: number[] = [];
    for (let i = 0; i <= PASSES; i++) {
      const start = performance.now();
      await pass();
      await this.group.barrier();
      if (i > 0) times.push(performance.now() - start);
    }
    return {work, bytesPerSecond: (bytes * 1000) / times.sort((a, b) => a - b)[PASSES >> 1]};
  }
}

async function countRows(tables: Iterable<PackedTable> | AsyncIterable<PackedTable>): Promise<number> {
  let rows = 0;
  for await (const table of tables) {
    rows += table.toArrow().numRows;
    table.free();
  }
  return rows;
}

function expectRows(rows: number, expected: number): void {
  if (rows !== expected) throw failure('INTERNAL', `${rows} of ${expected} rows arrived`);
}
