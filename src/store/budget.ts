import {type ExchangeError, failure} from '../errors.js';
import type {MemoryLimit} from '../native/memory-limit.js';
import {Deferred, ignore} from '../util/async.js';
import {publisher} from '../util/diagnostics.js';
import {KiB, sum} from '../util/sizes.js';
import {deadline} from '../util/timers.js';

/** Just short of when a reader that takes nothing is spilled, which would end the stall unseen. */
const STALL_NOTICE = 750;
const publishStall = publisher('stall');

/** An output, as the budget sees it. */
export interface Writer {
  isEmptyWhileReaderWaits(): boolean;
  /** Where most of its memory is, for the error when a write stalls. */
  fullest(): {bytes: number; description: string};
  /** What it has reserved for rows that cannot be spilled before `flush()`, which never rejects. */
  gatheredBytes(): number;
  flush(): Promise<void>;
  /** Its write will get no memory, and it must cancel the reservation. */
  denied(error: ExchangeError): void;
}

/** A request for memory that has to wait. */
export interface Reservation {
  /** Resolves to the bytes that were reserved, which may be fewer than were wanted. */
  readonly admitted: Promise<number>;
  /** Does nothing once it has been admitted. */
  cancel(reason: unknown): void;
}

interface Request {
  readonly account: Account;
  /** For the rows at hand, and for a whole run. */
  readonly needed: number;
  readonly wanted: number;
  readonly admitted: Deferred<number>;
}

/** What one output has of a budget. */
export class Account {
  used = 0;
  /** Set when a write has stalled, and cleared when a reader shows that the output's rows are moving again. */
  hasStalled = false;

  constructor(
    readonly budget: Budget,
    readonly writer: Writer,
  ) {}

  /** Counts bytes that are in memory already, or with a negative amount frees them. Never waits. */
  adjust(bytes: number): void {
    this.used += bytes;
    this.budget.count(this, bytes);
  }
}

/**
 * The memory that a server's outputs share. Half of it is set aside, in equal shares, for the outputs that are being
 * both written and read, and writers wait in turn for the rest. So a stage can always make runs of a useful size, however
 * much the stage before it would like to hold.
 *
 * Memory that is only set aside must not fail a write. An output that has no share, or that has stalled, may therefore
 * use the shares of others, which can leave them without. So that the stages can then not deadlock, an output that holds
 * no rows while its reader waits may pass the limit by a little.
 *
 * All its amounts are bytes that have been multiplied by their weight in `memory`.
 */
export class Budget {
  readonly limit: number;
  readonly #accounts = new Set<Account>();
  readonly #withShare = new Set<Account>();
  readonly #requests = new Set<Request>();
  readonly #overdraft: number;
  #used = 0;
  /** One timer runs while the first request's own output frees nothing, and the other while no output does. */
  #cancelStall = ignore;
  #cancelDenial = ignore;

  constructor(
    readonly memory: MemoryLimit,
    private readonly stallTimeout: number,
    private readonly onWait: () => void,
  ) {
    this.limit = memory.bytes;
    this.#overdraft = Math.min(Math.ceil(this.limit / 64), 256 * KiB);
  }

  get used(): number {
    return this.#used;
  }

  /** The writer that has waited longest. */
  get firstWaiting(): Writer | undefined {
    return this.#first?.account.writer;
  }

  /** Whether that writer has stalled. */
  get hasStalled(): boolean {
    return this.#first?.account.hasStalled ?? false;
  }

  get #stallTime(): number {
    return Math.min(STALL_NOTICE, this.stallTimeout / 2);
  }

  get #first(): Request | undefined {
    return this.#requests.values().next().value;
  }

  get #share(): number {
    return this.limit / 2 / Math.max(this.#withShare.size, 1);
  }

  open(writer: Writer): Account {
    const account = new Account(this, writer);
    this.#accounts.add(account);
    return account;
  }

  /** A closed account may go on freeing the bytes that it still counts. */
  close(account: Account): void {
    this.#accounts.delete(account);
    this.setShare(account, false);
  }

  setShare(account: Account, hasShare: boolean): void {
    if (hasShare === this.#withShare.has(account)) return;
    if (hasShare) this.#withShare.add(account);
    else this.#withShare.delete(account);
    this.#admit();
  }

  /** Takes `bytes` if that needs no wait. */
  tryReserve(account: Account, bytes: number): boolean {
    const isFree = this.#availableTo(account, this.#requests.size === 0, this.#unusedShares()) >= bytes;
    if (isFree) account.adjust(bytes);
    return isFree;
  }

  /** Waits for `wanted` bytes, or at least for half a share. A write that has stalled makes do with `needed`. */
  reserve(account: Account, needed: number, wanted: number): Reservation {
    const request: Request = {account, needed, wanted, admitted: new Deferred()};
    if (this.#requests.add(request).size === 1) this.#startTimers();
    this.#admit();
    this.onWait();
    return {
      admitted: request.admitted.promise,
      cancel: (reason) => {
        const wasFirst = request === this.#first;
        if (!this.#requests.delete(request)) return;
        request.admitted.reject(reason);
        if (wasFirst) this.#startTimers();
        this.#admit();
      },
    };
  }

  /** To be called when a reader of the account's output has run out of tables. */
  noteWaitingReader(account: Account): void {
    account.hasStalled = false;
    if (this.#requests.size > 0 && account.writer.isEmptyWhileReaderWaits()) this.#admit();
  }

  /** Only for `Account.adjust()`. */
  count(account: Account, bytes: number): void {
    this.#used += bytes;
    if (bytes >= 0 || this.#requests.size === 0) return;
    if (account === this.#first?.account) this.#watchForStall();
    this.#watchForDenial();
    this.#admit();
  }

  /** The writer that has gathered the most, if spilling every run would still leave too little for the first request. */
  writerToFlush(): Writer | undefined {
    const first = this.#first;
    if (!first) return undefined;
    const {hasStalled} = first.account;
    const beyondShare = (account: Account): number =>
      Math.max(account.writer.gatheredBytes() - (this.#withShare.has(account) && !hasStalled ? this.#share : 0), 0);
    const gathered = sum(this.#accounts, beyondShare);
    if (gathered === 0 || (!hasStalled && gathered + this.#leastFor(first) <= this.limit / 2)) return undefined;
    return [...this.#accounts].reduce((most, next) => (beyondShare(next) > beyondShare(most) ? next : most)).writer;
  }

  #unusedShareOf(account: Account): number {
    return this.#withShare.has(account) ? Math.max(this.#share - account.used, 0) : 0;
  }

  #unusedShares(): number {
    return sum(this.#withShare, (account) => this.#unusedShareOf(account));
  }

  /** An empty budget admits anything, so that what is larger than all of it cannot wait for ever. */
  #availableTo(account: Account, isInTurn: boolean, unusedShares: number): number {
    const free = this.limit - this.#used;
    const own = Math.min(this.#unusedShareOf(account), free);
    if (!isInTurn) return own;
    if (this.#used === 0) return Infinity;
    return this.#withShare.has(account) && !account.hasStalled ? own + Math.max(free - unusedShares, 0) : free;
  }

  #leastFor({account, needed, wanted}: Request): number {
    return Math.min(account.hasStalled ? needed : wanted, Math.ceil(this.#share / 2));
  }

  #admit(): void {
    if (this.#requests.size === 0) return;
    const first = this.#first;
    let unusedShares = this.#unusedShares();
    for (const request of this.#requests) {
      const {account, wanted} = request;
      let available = Math.floor(this.#availableTo(account, request === this.#first, unusedShares));
      if (available < this.#leastFor(request)) {
        if (!account.writer.isEmptyWhileReaderWaits()) continue;
        available = Math.max(available, this.#overdraft);
      }
      const bytes = Math.min(available, wanted);
      unusedShares -= Math.min(this.#unusedShareOf(account), bytes);
      this.#requests.delete(request);
      account.adjust(bytes);
      request.admitted.resolve(bytes);
    }
    if (first !== this.#first) this.#startTimers();
  }

  #startTimers(): void {
    this.#watchForStall();
    this.#watchForDenial();
  }

  #watchForStall(): void {
    this.#cancelStall();
    const first = this.#first;
    if (!first) return;
    this.#cancelStall = deadline(this.#stallTime, () => {
      first.account.hasStalled = true;
      this.#admit();
      this.onWait();
    });
  }

  /** Only the first in line is failed, since the memory of its output may be all that the others need. */
  #watchForDenial(): void {
    this.#cancelDenial();
    const first = this.#first;
    if (!first) return;
    const deny = (): void => first.account.writer.denied(failure('TIMED_OUT', this.#explainStall(this.stallTimeout)));
    this.#cancelDenial = deadline(this.#stallTime, () => {
      publishStall(() => ({message: this.#explainStall(this.#stallTime), bufferedBytes: Math.ceil(this.#used)}));
      this.#cancelDenial = deadline(this.stallTimeout - this.#stallTime, deny);
    });
  }

  #explainStall(time: number): string {
    const [{bytes, description}] = Array.from(this.#accounts, ({writer}) => writer.fullest()).sort(
      (a, b) => b.bytes - a.bytes,
    );
    const remedy = 'read the partitions at the same time, or raise memoryLimit';
    return `a write waited ${time} ms for memory: ${bytes} bytes are held for ${description}; ${remedy}`;
  }
}
