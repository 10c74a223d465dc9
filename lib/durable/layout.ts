import type { Bytes } from '../core/bytes.js';
import type { Namespace } from '../core/namespace.js';
import { SLOT_COUNT, slotOf, tagOf } from '../redis/slots.js';

/** The names of the ledger's keys. A bucket is numbered as its hash slot, or 0 without Cluster. */
export class Layout {
  readonly registry: Bytes;
  readonly registrySlot: number;

  constructor(
    readonly namespace: Namespace,
    private readonly isCluster: boolean,
  ) {
    this.registry = `${namespace.own}{groups}`;
    this.registrySlot = isCluster ? slotOf(this.registry) : 0;
  }

  bucketOf(key: Bytes): number {
    return this.isCluster ? slotOf(this.namespace.toServer(key)) : 0;
  }

  /** Every bucket that can exist. A `keyPrefix` with a hash tag leaves only one. */
  allBuckets(): number[] {
    const isSpread = this.isCluster && slotOf(this.base(0)) !== slotOf(this.base(1));
    return isSpread ? Array.from({ length: SLOT_COUNT }, (_, slot) => slot) : [this.registrySlot];
  }

  /** How the names of a bucket's keys begin, and those of its members that are not a user's key. */
  base(bucket: number): Bytes {
    return `${this.namespace.own}{${this.isCluster ? tagOf(bucket) : 'all'}}:`;
  }

  size(bucket: number): Bytes {
    return `${this.base(bucket)}size`;
  }

  /** In the order that the scripts expect. */
  groupKeys(bucket: number, group: string): [due: Bytes, ...others: Bytes[]] {
    const start = this.base(bucket) + group;
    return [
      `${start}:due`,
      `${start}:records`,
      `${start}:leases`,
      `${start}:dead`,
      `${start}:fired`,
    ];
  }

  index(group: string): Bytes {
    return `${this.registry}:${group}:index`;
  }

  /** The app's key behind a member of `due`, which is that key or `<base><id><attempt>:<key>`. */
  keyOfMember(base: Bytes, member: Bytes): Bytes {
    const start = member.startsWith(base) ? member.indexOf(':', base.length) + 1 : 0;
    return member.slice(start + this.namespace.keyPrefix.length);
  }
}
