import {MAX_BODY_BYTES} from './limits.js';

/** A stream that has offered bodies and wants credit for them. */
export interface Supplier {
  /** What its next body would take from the budget. */
  readonly nextCost: number | undefined;
  /** Whether the reader can do nothing until that body comes. */
  readonly isAwaited: boolean;
  grant(): void;
}

/** One reader's budget, shared among its streams in turn. */
export class Credit {
  /** In the order of their turns. */
  readonly #suppliers = new Set<Supplier>();
  #reserved = 0;

  constructor(private readonly budget: number) {}

  /** The most that one body should cost, unless it is one table. Several fit, so the next travels while one is read. */
  get room(): number {
    return this.roomAt(1);
  }

  /** The same, in bytes that each count for `weight`. */
  roomAt(weight: number): number {
    return Math.min(Math.ceil(this.budget / 4 / weight), MAX_BODY_BYTES);
  }

  get spare(): number {
    return Math.min(Math.max(Math.floor(this.budget - this.#reserved), 0), MAX_BODY_BYTES);
  }

  /** To be called when `supplier` has offered a body, or has come to be awaited. */
  request(supplier: Supplier): void {
    const cost = supplier.nextCost;
    if (cost !== undefined && supplier.isAwaited) this.#grant(supplier, cost);
    this.#suppliers.add(supplier);
    this.#grantInTurn();
  }

  refund(cost: number): void {
    this.#reserved -= cost;
    this.#grantInTurn();
  }

  /** A body larger than the whole budget is granted alone, so that it cannot block the stream. */
  #grantInTurn(): void {
    for (const supplier of this.#suppliers) {
      const cost = supplier.nextCost;
      if (cost !== undefined && this.#reserved > 0 && this.#reserved + cost > this.budget) return;
      this.#suppliers.delete(supplier);
      if (cost === undefined) continue;
      this.#grant(supplier, cost);
      this.#suppliers.add(supplier);
    }
  }

  #grant(supplier: Supplier, cost: number): void {
    this.#reserved += cost;
    supplier.grant();
  }
}
