import { groupBy } from '../../../core/batcher.js';
import { toArgument, toText } from '../../../core/bytes.js';
import type { OnProgress } from '../../../core/durable.js';
import { KeyspaceError, show } from '../../../core/errors.js';
import { slotOf } from '../../../redis/slots.js';
import { Keys, PARTS } from '../keys.js';
import type { Ledger } from '../ledger.js';
import { describe } from '../listing.js';
import { membersOf } from '../ranges.js';
import { decodeEntry } from '../records.js';
import { dropEntries } from '../steering.js';
import { moveAll, putEntries } from './moves.js';

// A ledger's keys depend on whether the server is a Cluster, and its members on the `keyPrefix`.

const BATCH_SIZE = 128;
const BUCKETS_SAMPLED = 16;

/** Throws, with the fix, if the ledger was copied from the other kind of server, or was renamed. */
export async function checkLayout(ledger: Ledger): Promise<void> {
  const { keys, registry } = ledger;
  const old = otherLayout(ledger);
  const check = async (group: string) => {
    await checkPrefix(ledger, group);
    // Only a Cluster's ledger has homes, and only if it has many buckets.
    const isCopied = old.buckets.length > 1 ? registry.homes.length > 0 : await hasStrays(group);
    if (!isCopied) return;
    throw new KeyspaceError(
      'MISCONFIGURED',
      `The ledger of durable groups was copied from ${keys.isCluster ? 'a single server' : 'a Cluster'}, ` +
        'and is still laid out for that. With no app running, run `npx nestjs-keyspace-notifications migrate`',
    );
  };
  const hasStrays = async (group: string) => {
    const first = await straysIn(ledger, old.ledger, group, old.buckets[0]).next();
    return !first.done && first.value.length > 0;
  };
  await Promise.all(registry.definitions.groups.map(check));
}

/** Lays out a ledger that was copied from the other kind of server. Gives how many entries it has moved. */
export async function layOut(ledger: Ledger, progress?: OnProgress): Promise<number> {
  const { keys, registry, buckets } = ledger;
  const old = otherLayout(ledger);
  let count = 0;
  await moveAll(ledger, old.buckets, async function* (group, from) {
    for await (const strays of straysIn(ledger, old.ledger, group, from)) {
      const byBucket = [...groupBy(strays, ({ bucket }) => bucket)];
      await Promise.all(byBucket.map(([bucket, some]) => putEntries(ledger, group, bucket, some)));
      // The originals go last, so that it can be run again after a crash.
      const originals = strays.map(({ original }) => original);
      if (originals.length > 0) await dropEntries(old.ledger, group, from, originals);
      progress?.((count += strays.length));
      yield;
    }
    // One slot's tag is "all", so its bucket has the same keys as a single server's.
    if (keys.base(from) === old.ledger.keys.base(from)) return;
    const names = [...PARTS, 'index' as const].map((part) =>
      old.ledger.keys.part(from, group, part),
    );
    await buckets.read(from, (to) => to.send('unlink', names));
  });
  if (!keys.isCluster) await registry.forgetNodes();
  return count;
}

/** The ledger as the other kind of server names its keys, and the slots in which those lie. */
function otherLayout(ledger: Ledger): { ledger: Ledger; buckets: number[] } {
  const keys = new Keys(ledger.keys.namespace, !ledger.keys.isCluster);
  return {
    ledger: { ...ledger, keys },
    buckets: keys.isCluster ? keys.allBuckets() : [slotOf(keys.base(0))],
  };
}

/** Pages of the entries in a bucket of the other layout that belong elsewhere, each with where. */
async function* straysIn({ keys }: Ledger, old: Ledger, group: string, from: number) {
  for await (const page of membersOf(old, group, from, 'records', BATCH_SIZE)) {
    const found = await describe(
      old,
      group,
      page.map((member) => ({ bucket: from, member })),
      true,
    );
    yield found.flatMap((entry) => {
      if (!entry) return [];
      const original = entry.member;
      const { key, id } = decodeEntry(keys, from, original, entry.content);
      const bucket = keys.bucketOf(key);
      const member = keys.isKeyedById(original) ? keys.base(bucket) + id : original;
      return keys.base(bucket) === old.keys.base(from)
        ? []
        : { ...entry, bucket, member, original };
    });
  }
}

/** The field that has a bucket's size is named as the bucket was when that was written. */
async function checkPrefix(ledger: Ledger, group: string): Promise<void> {
  const { keys, buckets, index } = ledger;
  for (const bucket of [...(await index.list(group)).keys()].slice(0, BUCKETS_SAMPLED)) {
    const args = [keys.part(bucket, group, 'records'), toArgument(keys.base(bucket))];
    if (await buckets.read(bucket, (to) => to.send('hget', args))) return;
    const tag = keys.base(bucket).slice(keys.namespace.own.length);
    for await (const page of membersOf(ledger, group, bucket, 'records', 1000)) {
      const oldBase = page.find((member) => member.endsWith(tag));
      if (oldBase === undefined) continue;
      const [was, is] = [oldBase.slice(0, -tag.length), keys.namespace.own].map((name) =>
        show(toText(name)),
      );
      throw new KeyspaceError(
        'MISCONFIGURED',
        `The ledger of durable groups was renamed from ${was} to ${is}, but its entries name their keys as before. ` +
          'Rename all keys back, and use the `keyPrefix` and `prefix` that they had',
      );
    }
  }
}
