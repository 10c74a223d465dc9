import { chunksOf, groupBy } from '../../core/batcher.js';
import type { Bytes } from '../../core/bytes.js';
import { hasCode } from '../../core/errors.js';
import type { Argument } from '../../redis/command.js';
import type { Send } from './buckets.js';
import type { Ledger } from './ledger.js';
import { createNonce } from './records.js';
import type { BucketScript } from './scripts.js';

const BATCH_SIZE = 128;

/** One run of a script on a bucket. */
export interface BucketCall {
  bucket: number;
  groups: readonly string[];
  /** Those after the groups' own. */
  keys?: Argument[];
  args: Argument[];
  /** The name of the key with which the script marks its events. */
  mark?: Bytes;
  /** If the caller knows it: a time before which the script adds no work. */
  notBefore?: number;
  /** Without it, the script is background work, which does not wait for a connection. */
  send?: Send;
}

/**
 * Runs a script on a bucket, and takes note of what it reports: the groups' sizes, breaches of the
 * invariants, and new work. It resolves once the index has that work.
 */
export async function runScript<Results>(
  ledger: Ledger,
  script: BucketScript<Results>,
  {
    bucket,
    groups,
    keys,
    args,
    mark,
    notBefore = Infinity,
    send = ledger.buckets.background,
  }: BucketCall,
): Promise<Results> {
  const { budget, index } = ledger;
  const own = ledger.keys.declared(bucket, groups, mark);
  const declared = keys ? own.concat(keys) : own;
  const all = ([createNonce(bucket)] as Argument[]).concat(args);
  let reply;
  let indexed: Promise<unknown> | undefined;
  try {
    reply = await send(bucket, (connection, sent) =>
      script.run(connection, declared, all, () => {
        sent?.();
        // What is sent behind the script runs after it, which saves waiting for its reply.
        if (notBefore < Infinity) indexed = index.bringForward(groups, bucket, notBefore);
      }),
    );
  } catch (error) {
    // It may have added work, so a worker has to look.
    if (hasCode(error, 'OUTCOME_UNKNOWN')) void index.bringForward(groups, bucket, 0);
    throw error;
  }
  const [results, earliest, breaches] = reply;
  for (let at = 3; at < reply.length; at++)
    budget.record(groups[at - 3], bucket, reply[at] as number);
  if (breaches > 0) ledger.breached(groups, bucket);
  if (earliest >= 0)
    await (earliest < notBefore ? index.bringForward(groups, bucket, earliest) : indexed);
  return results;
}

/**
 * Runs a script that gives a result for each item that it gets to, in batches by bucket, until all
 * items have theirs. With `failed`, an item that cannot be dealt with holds up no other.
 */
export async function runForEach<Item, Result>(
  ledger: Ledger,
  script: BucketScript<Result[]>,
  items: Item[],
  how: {
    bucketOf(item: Item): number;
    callFor(
      batch: Item[],
      bucket: number,
    ): Omit<BucketCall, 'bucket'> | Promise<Omit<BucketCall, 'bucket'>>;
    done(item: Item, result: Result): void;
    failed?(items: Item[], error: unknown): void;
  },
): Promise<void> {
  const run = async (batch: Item[], bucket: number): Promise<void> => {
    try {
      const call = { bucket, ...(await how.callFor(batch, bucket)) };
      const results = await runScript(ledger, script, call);
      results.forEach((result, at) => how.done(batch[at], result));
      if (results.length < batch.length) return run(batch.slice(results.length), bucket);
    } catch (error) {
      if (!how.failed) throw error;
      await isolate(
        batch,
        error,
        (half) => run(half, bucket),
        (some) => how.failed!(some, error),
      );
    }
  };
  const byBucket = groupBy(items, (item) => how.bucketOf(item));
  await Promise.all(
    [...byBucket].flatMap(([bucket, all]) =>
      chunksOf(all, BATCH_SIZE).map((batch) => run(batch, bucket)),
    ),
  );
}

/**
 * Deals with a batch that has failed. Redis refuses a whole script for one key that an ACL forbids,
 * so a batch that is refused is halved until the cause stands alone.
 */
export async function isolate<Item>(
  batch: Item[],
  error: unknown,
  runAgain: (half: Item[]) => Promise<unknown>,
  failed: (items: Item[]) => unknown,
): Promise<void> {
  if (batch.length < 2 || !hasCode(error, 'REFUSED')) await failed(batch);
  else await Promise.all(chunksOf(batch, Math.ceil(batch.length / 2)).map(runAgain));
}
