import { type Bytes, toArgument } from '../../core/bytes.js';
import type { Namespace } from '../../core/namespace.js';
import type { Argument } from '../../redis/command.js';
import { SLOT_COUNT, slotOf, tagOf } from '../../redis/slots.js';

/** A group's keys in one bucket, in the order that the scripts expect. */
export const PARTS = ['records', 'due', 'leases', 'fired', 'aside'] as const;

export type Part = (typeof PARTS)[number];

/** The names of the ledger's keys. A bucket is numbered as its hash slot, or 0 without Cluster. */
export class Keys {
  readonly registry: Argument;
  readonly registrySlot: number;
  /** False without Cluster, and where the `keyPrefix` has a hash tag: there is one bucket then. */
  readonly isSpread: boolean;
  private readonly encode: (name: Bytes) => Argument;

  constructor(
    readonly namespace: Namespace,
    readonly isCluster: boolean,
  ) {
    const registry = `${namespace.own}{groups}`;
    this.registry = toArgument(registry);
    this.registrySlot = isCluster ? slotOf(registry) : 0;
    this.isSpread = isCluster && slotOf(this.base(0)) !== slotOf(this.base(1));
    this.encode = this.registry === registry ? (name) => name : toArgument;
  }

  bucketOf(key: Bytes): number {
    return this.isCluster ? slotOf(this.namespace.toServer(key)) : 0;
  }

  allBuckets(): number[] {
    if (!this.isSpread) return [this.registrySlot];
    return Array.from({ length: SLOT_COUNT }, (_, slot) => slot);
  }

  /** The name of a bucket's values. Its other keys, and its members that are no key, begin so. */
  base(bucket: number): Bytes {
    return `${this.namespace.own}{${this.isCluster ? tagOf(bucket) : 'all'}}`;
  }

  part(bucket: number, group: string, part: Part | 'index'): Argument {
    return this.encode(`${this.base(bucket)}/${group}/${part}`);
  }

  /** What a script on the bucket declares first. The second key never exists: see bucket.lua. */
  declared(bucket: number, groups: readonly string[], mark?: Bytes): Argument[] {
    const base = this.base(bucket);
    const names = [this.encode(base), this.encode(mark ?? `${base}/none`)];
    for (const group of groups) {
      const start = `${base}/${group}/`;
      for (const part of PARTS) names.push(this.encode(start + part));
    }
    return names;
  }

  /** An app's key, as the server names it. */
  user(key: Bytes): Argument {
    return toArgument(this.namespace.toServer(key));
  }

  /** The app's name for a key of the server's. */
  toApp(key: Bytes): Bytes {
    return key.slice(this.namespace.keyPrefix.length);
  }

  /** Whether the member names an entry by its id, not by its key. */
  isKeyedById(member: Bytes): boolean {
    return member.startsWith(this.namespace.own);
  }
}
