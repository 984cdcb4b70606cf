import {setImmediate} from 'node:timers/promises';
import {asExchangeError} from '../errors.js';
import {publisher} from '../util/diagnostics.js';
import {sum} from '../util/sizes.js';
import type {Budget} from './budget.js';
import type {MemoryRun} from './memory-run.js';
import type {RunLog} from './run-log.js';
import type {SpillSpace} from './spill-space.js';

/** How long writes wait for a reader that takes nothing. */
export const PATIENCE = 1000;
/** Time is counted in ticks, so that a pause of our own is not charged to a reader. */
const TICK = 125;

/** A run is compacted if that gives back this part of its cost; the second is for when a write could only time out. */
const LEAST_WASTE = {usually: 0.5, whenStalled: 0.05};

/** What runs from a device may take of the host, parked or on their way to disk, as a multiple of the limit. */
const MOST_ON_HOST = 1.25;

const publishSpill = publisher('spill');

interface Victim {
  readonly log: RunLog;
  readonly runs: readonly [number, MemoryRun][];
  readonly cost: number;
}

/**
 * Makes room in a budget, by compacting and spilling the runs that no moving reader needs. It starts only when a write
 * waits, and then goes on until half the budget is free, so that the disk works while the next rows are partitioned.
 */
export class Spiller {
  /** Those with runs in memory. */
  readonly #logs = new Set<RunLog>();
  #parkedBytes = 0;
  #isWorking = false;
  #ticker: NodeJS.Timeout | undefined;

  /** Without `space`, it only compacts. */
  constructor(
    private readonly budget: Budget,
    private readonly space: SpillSpace | undefined,
  ) {}

  /** To be called whenever a log's runs or cursors have changed. */
  readonly consider = (log: RunLog): void => {
    if (!log.hasRunsInMemory) return void this.#logs.delete(log);
    this.#logs.add(log);
    this.relieve();
  };

  /** Makes room, if a write is waiting. */
  relieve(): void {
    if (this.#isWorking || !this.budget.firstWaiting) return;
    this.#ticker ??= setInterval(() => this.#tick(), TICK).unref();
    this.#isWorking = true;
    void this.#work();
  }

  #tick(): void {
    if (!this.budget.firstWaiting) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
      return;
    }
    for (const log of this.#logs) log.noteWait(TICK);
    this.relieve();
  }

  get #isCrowded(): boolean {
    return this.budget.firstWaiting !== undefined || this.budget.used > this.budget.limit / 2;
  }

  async #work(): Promise<void> {
    // The caller may be in the middle of changing a log, and one look serves for all the changes of this turn.
    await setImmediate();
    try {
      for (let hasWork = this.budget.firstWaiting !== undefined; hasWork && this.#isCrowded;) {
        const victims = this.#chooseVictims();
        const writer = victims.length === 0 ? this.budget.writerToFlush() : undefined;
        hasWork = victims.length > 0 || writer !== undefined;
        await writer?.flush();
        for (const {log, runs} of victims) {
          for (const [number, run] of runs) if (this.#isCrowded) await this.#free(log, number, run);
        }
      }
      this.#isWorking = false;
    } catch (error) {
      // Nothing is lost, so only the write that needed the room has to fail. The next in line gets a try of its own.
      this.budget.firstWaiting?.denied(asExchangeError(error));
      this.#isWorking = false;
      this.relieve();
    }
  }

  /** Those that would free the most come first. */
  #chooseVictims(): Victim[] {
    const leastWaste = this.budget.hasStalled ? LEAST_WASTE.whenStalled : LEAST_WASTE.usually;
    const victims = Array.from(this.#logs, (log) => {
      const runs = [...log.spillable()].filter(([, run]) => (this.space ? !run.isParked : run.waste >= leastWaste));
      return {log, runs, cost: sum(runs, ([, {cost}]) => cost)};
    });
    return victims.filter(({cost}) => cost > 0).sort((a, b) => b.cost - a.cost);
  }

  /** Compacts, parks or spills `run`. Parked runs may take as much of the host's memory again as the budget. */
  async #free(log: RunLog, number: number, run: MemoryRun): Promise<void> {
    const {label: owner} = log.owner;
    const bytes = run.liveBytes;
    if (run.isEmpty) return;
    if (!this.space || run.waste >= LEAST_WASTE.usually) return run.compact();
    if (run.device && this.#parkedBytes + run.cost <= this.budget.limit) {
      await run.park((change) => (this.#parkedBytes += change));
      return publishSpill(() => ({owner, bytes, to: 'host'}));
    }
    // A log's runs go to disk in order, so those before this one go too.
    while (log.inMemory(number)) {
      const next = this.#nextForDisk(log);
      const written = await next.spillOldest(this.space);
      publishSpill(() => ({owner: next.owner.label, bytes: written, to: 'disk'}));
    }
  }

  /** A run on a device goes to disk through the host, where parked runs may have to make room for it first. */
  #nextForDisk(wanted: RunLog): RunLog {
    const fits = ({oldestInMemory: run}: RunLog): boolean =>
      !run?.device || this.#parkedBytes + run.liveBytes <= this.budget.limit * MOST_ON_HOST;
    return fits(wanted) ? wanted : ([...this.#logs].find((log) => log.hasParkedRuns && fits(log)) ?? wanted);
  }
}
