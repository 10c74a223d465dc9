import { type Bytes, toArgument, toBytes } from '../../core/bytes.js';
import type { EntryQuery, EntryState } from '../../core/durable.js';
import { byPlace } from '../entry-order.js';
import { badCursor } from '../group-errors.js';
import type { ListedWork } from '../store.js';
import { runForEach } from './bucket-scripts.js';
import type { Keys } from './keys.js';
import type { Ledger } from './ledger.js';
import { type Position, type Range, readFirst } from './ranges.js';
import { DEAD, decodeEntry, scoreOfKey } from './records.js';
import { DESCRIBE } from './scripts.js';

/** A page ends early after this many rounds in which too few entries had the state asked for. */
const MAX_ROUNDS = 10;

/** Where a page ends: in which of the query's ranges, and where in it. */
interface Place extends Position {
  range: number;
}

/** Reads one page of a group's entries. */
export async function listEntries(ledger: Ledger, group: string, query: EntryQuery) {
  const { keys, registry, index } = ledger;
  const { state, key, limit } = query;
  const beforeMs = registry.beforeMsOf(group);
  const name = key === undefined ? undefined : keys.namespace.toServer(key);
  const ranges =
    name === undefined ? rangesOf(state, registry.now(), beforeMs) : [rangeOfKey(name)];
  const after = query.cursor === undefined ? undefined : decodeCursor(query.cursor, ranges.length);
  const buckets = key === undefined ? await index.list(group) : new Map([[keys.bucketOf(key), 0]]);

  const found: { item: ListedWork; place: Place }[] = [];
  const add = async (places: Place[], memberOf: (place: Place) => Bytes) => {
    const members = places.map((place) => ({ bucket: place.bucket, member: memberOf(place) }));
    const descriptions = await describe(ledger, group, members, query.withValues);
    descriptions.forEach((description, at) => {
      const item = description && toListed(keys, beforeMs, description);
      const fits = item && (state ?? item.state) === item.state && (key ?? item.key) === item.key;
      if (fits) found.push({ item, place: places[at] });
    });
  };
  if (name !== undefined && !after) {
    // The entry under the key's own name comes before those that are keyed by id.
    const { min: score } = ranges[0];
    await add([{ range: 0, score, bucket: keys.bucketOf(key!), member: '' }], () => name);
  }

  let [range, last] = [after?.range ?? 0, after];
  for (let rounds = 0; range < ranges.length && found.length <= limit && rounds < MAX_ROUNDS;) {
    const count = rounds === 0 ? limit + 1 - found.length : Math.max(limit + 1, 1000);
    const positions = await readFirst(ledger, group, buckets, ranges[range], last, count);
    const places = positions.map((position) => ({ ...position, range }));
    await add(
      places,
      ({ bucket, member }) => (name === undefined ? '' : keys.base(bucket)) + member,
    );
    if (positions.length < count) [range, last] = [range + 1, undefined];
    else [rounds, last] = [rounds + 1, places.at(-1)];
  }
  const end = found.length > limit ? found[limit - 1].place : last;
  const items = found.slice(0, limit).map(({ item }) => item);
  // A key's entries are found by their ids.
  if (name !== undefined) items.sort(byPlace);
  return end ? { items, cursor: encodeCursor(end) } : { items };
}

function rangesOf(state: EntryState | undefined, time: number, beforeMs: number): Range[] {
  const now = Math.floor(time);
  const dead = { part: 'aside', ...DEAD } as const;
  const from = (part: Range['part'], min: number) => ({ part, min, max: Infinity });
  const before = (part: Range['part'], end: number) => ({ part, min: -Infinity, max: end - 1 });
  if (!state) return [from('leases', -Infinity), from('due', -Infinity), dead];
  return {
    scheduled: [from('due', now + beforeMs)],
    due: [before('leases', now), before('due', now + beforeMs)],
    running: [from('leases', now)],
    retrying: [from('aside', now)],
    dead: [dead],
  }[state];
}

function rangeOfKey(name: Bytes): Range {
  return { part: 'aside', min: scoreOfKey(name), max: scoreOfKey(name) };
}

/** An entry as Redis has it, with its scores. */
export interface Description {
  bucket: number;
  member: Bytes;
  content: Buffer;
  copy: Buffer | null;
  now: number;
  scores: [due?: number, lease?: number, aside?: number];
}

/** Gives `undefined` for what is no entry, or no longer. */
export async function describe(
  ledger: Ledger,
  group: string,
  members: { bucket: number; member: Bytes }[],
  withValues = false,
): Promise<(Description | undefined)[]> {
  const found = members.map((): Description | undefined => undefined);
  await runForEach(ledger, DESCRIBE, [...members.keys()], {
    bucketOf: (at) => members[at].bucket,
    callFor: (batch) => {
      const args = [Number(withValues), ...batch.map((at) => toArgument(members[at].member))];
      return { groups: [group], args, send: ledger.buckets.read };
    },
    done: (at, reply) => {
      if (reply.length === 0) return;
      const [content, now, due, lease, aside, copy] = reply;
      const scoreOf = (score: Buffer | null) => (score ? Number(score) : undefined);
      found[at] = {
        ...members[at],
        content,
        copy,
        now,
        scores: [scoreOf(due), scoreOf(lease), scoreOf(aside)],
      };
    },
  });
  return found;
}

function toListed(keys: Keys, beforeMs: number, description: Description): ListedWork | undefined {
  const { bucket, member, content, copy, now, scores } = description;
  const entry = decodeEntry(keys, bucket, member, content, copy);
  const stage = stageOf(now, entry.deadline - beforeMs, scores[1], scores[2]);
  return entry.isReminded ? undefined : { ...entry, ...stage };
}

function stageOf(
  now: number,
  firstAt: number,
  leaseEnd: number | undefined,
  aside: number | undefined,
): Pick<ListedWork, 'state' | 'nextAt'> {
  if (leaseEnd !== undefined && leaseEnd >= now) return { state: 'running', nextAt: undefined };
  if (aside !== undefined && aside < 0) return { state: 'dead', nextAt: undefined };
  const nextAt = leaseEnd ?? aside ?? firstAt;
  return { state: nextAt < now ? 'due' : aside === undefined ? 'scheduled' : 'retrying', nextAt };
}

function encodeCursor({ range, score, bucket, member }: Place): string {
  return Buffer.from(`${range} ${score} ${bucket} ${member}`, 'latin1').toString('base64url');
}

function decodeCursor(cursor: string, ranges: number): Place {
  const parts = /^(\d) (-?\d+) (\d+) (.*)$/s.exec(toBytes(Buffer.from(cursor, 'base64url')));
  if (!parts || Number(parts[1]) >= ranges) throw badCursor(cursor);
  const [range, score, bucket] = parts.slice(1, 4).map(Number);
  return { range, score, bucket, member: parts[4] };
}
