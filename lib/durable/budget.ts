import type { Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';
import { NEVER } from './scripts/bucket-script.js';

const DEFAULT_SHARE = 0.25;

/** How much of each primary the ledger takes, from the sizes that buckets last reported. */
export class Budget {
  private readonly sizes = new Map<number, number>();
  private used = new Map<Primary | undefined, number>();
  private readonly limits = new WeakMap<Primary, number>();

  constructor(
    private readonly topology: Topology,
    private readonly fixedLimit: number | undefined,
  ) {}

  get isLimited(): boolean {
    return this.topology.primaries.some((primary) => this.limitOf(primary) < NEVER);
  }

  /** The primaries on which the ledger has reached its limit. */
  get full(): Primary[] {
    return this.topology.primaries.filter(
      (primary) => this.usedOn(primary) >= this.limitOf(primary),
    );
  }

  limitOf(primary: Primary | undefined): number {
    return this.fixedLimit ?? (primary && this.limits.get(primary)) ?? NEVER;
  }

  setMaxmemory(primary: Primary, maxmemory: number | undefined): void {
    this.limits.set(primary, maxmemory ? Math.floor(maxmemory * DEFAULT_SHARE) : NEVER);
  }

  /** The size up to which the bucket may grow. */
  allowance(bucket: number): number {
    const owner = this.topology.owner(bucket);
    return this.limitOf(owner) - this.usedOn(owner) + (this.sizes.get(bucket) ?? 0);
  }

  /** Returns whether the bucket's primary has just become full, or has ceased to be. */
  record(bucket: number, size: number): boolean {
    const owner = this.topology.owner(bucket);
    const before = this.usedOn(owner);
    const after = before + size - (this.sizes.get(bucket) ?? 0);
    this.used.set(owner, after);
    if (size > 0) this.sizes.set(bucket, size);
    else this.sizes.delete(bucket);
    return before >= this.limitOf(owner) !== after >= this.limitOf(owner);
  }

  /** Adds up afresh, since slots change their primary. */
  recount(): void {
    this.used = new Map();
    for (const [bucket, size] of this.sizes) {
      const owner = this.topology.owner(bucket);
      this.used.set(owner, this.usedOn(owner) + size);
    }
  }

  private usedOn(primary: Primary | undefined): number {
    return this.used.get(primary) ?? 0;
  }
}
