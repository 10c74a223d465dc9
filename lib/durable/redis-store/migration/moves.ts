import { type Bytes, toArgument } from '../../../core/bytes.js';
import { KeyspaceError } from '../../../core/errors.js';
import type { Argument } from '../../../redis/command.js';
import { timeOf } from '../bucket-index.js';
import type { Ledger } from '../ledger.js';
import { encodeValue } from '../records.js';
import { decodeField, oldBase, type OldEntry, oldGroupKeys, oldSizes } from './format-1.js';
import { PUT, SURVEY, TAKE } from './scripts.js';

const BATCH_SIZE = 128;
/** While room is short, this many entries may wait in each of a Cluster's 16,384 buckets. */
const SCARCE_BATCH_SIZE = 2;
/** About what Redis takes for one more field or member, and for a place in a growing table. */
const [FIELD_BYTES, TABLE_BYTES] = [100, 32];

export type Context = Omit<Ledger, 'migration'>;

/** What one group has in one bucket. */
export interface Part {
  group: string;
  bucket: number;
}

export interface Moved {
  count: number;
  /** About how much more memory they take now. */
  growth: number;
  /** When the first entry that remains needs a worker; infinite if nothing remains. */
  remaining: number;
}

/** Closes the bucket to the old release, and tells for each group what it has there. */
export async function survey({ keys, buckets }: Context, bucket: number, groups: string[]) {
  const declared = groups.flatMap((group) => [
    ...oldGroupKeys(keys, bucket, group),
    keys.part(bucket, group, 'records'),
    keys.part(bucket, group, 'fired'),
  ]);
  const reply = await buckets.write(bucket, SURVEY, [oldSizes(keys, bucket), ...declared], [], 0);
  return reply.map(([time, newKeys]) => ({ remaining: timeOf(time), hasMoved: newKeys > 0 }));
}

/** Moves a batch of the most urgent entries. With a `latest` time, it moves as few as it can. */
export async function moveFirst(context: Context, part: Part, latest?: number): Promise<Moved> {
  const limit = latest !== undefined && context.keys.isSpread ? SCARCE_BATCH_SIZE : BATCH_SIZE;
  const { entries } = await take(context, part, [latest ?? '+inf', limit], 0);
  return put(context, part, entries, 0);
}

/** Moves what is stored under the names of those keys of the app's. */
export async function moveKeys(context: Context, part: Part, names: Bytes[], timeoutMs?: number) {
  const selection = ['', 0, ...names.map((name) => context.keys.user(name))];
  for (;;) {
    const { entries, isFull } = await take(context, part, selection, timeoutMs);
    if (entries.length > 0) await put(context, part, entries, timeoutMs);
    if (!isFull) return;
  }
}

/** Entries are converted here and not in a script, where one large hash would block Redis. */
async function take(
  { keys, buckets }: Context,
  { group, bucket }: Part,
  selection: Argument[],
  timeoutMs: number | undefined,
) {
  const base = oldBase(keys, bucket);
  const declared = [
    oldSizes(keys, bucket),
    ...oldGroupKeys(keys, bucket, group),
    keys.part(bucket, group, 'due'),
    keys.part(bucket, group, 'fired'),
  ];
  const args = [toArgument(base), ...selection];
  const [isFull, fields] = await buckets.write(bucket, TAKE, declared, args, timeoutMs);
  return { isFull, entries: fields.flatMap((field) => decodeField(base, field)) };
}

async function put(
  context: Context,
  { group, bucket }: Part,
  entries: OldEntry[],
  timeoutMs: number | undefined,
): Promise<Moved> {
  const { keys, buckets, budget, registry } = context;
  const { beforeMs } = registry.definitions.settingsOf(group);
  const declared = [...keys.declared(bucket, [group]), ...oldGroupKeys(keys, bucket, group)];
  const args: Argument[] = [beforeMs, toArgument(oldBase(keys, bucket))];
  let growth = 0;
  for (const { field, stage, time, key, record, attempts, losses, error } of entries) {
    const [head, value] = encodeValue(record.value);
    args.push(toArgument(field), stage, time, toArgument(key), record.id, record.deadline);
    args.push(record.state, head, value, attempts, losses, error);
    // A large value gets two fields of its own, and an entry that is set aside two members.
    const added = 2 * (Number(head.length > 1) + Number(stage !== 'pending'));
    growth += TABLE_BYTES + added * (FIELD_BYTES + key.length);
  }
  const [size, next, remaining] = await buckets.write(bucket, PUT, declared, args, timeoutMs);
  budget.record(group, bucket, size);
  if (next >= 0 && (await context.index.note(group, bucket, next)) === undefined) {
    throw new KeyspaceError('UNAVAILABLE', 'the index is out of reach');
  }
  return { count: entries.length, growth, remaining: timeOf(remaining) };
}
