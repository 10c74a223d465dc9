import { type Bytes, toArgument, toBytes } from '../../core/bytes.js';
import type { Part } from './keys.js';
import type { Ledger } from './ledger.js';
import { PAGE } from './scripts.js';

const FIRST_WAVE = 64;
const MAX_WAVE = 1024;

/** Whole-number scores of one of a group's sorted sets, both ends included. */
export interface Range {
  part: Exclude<Part, 'records'>;
  min: number;
  max: number;
}

/** A place in a group's sorted set. Over all buckets, places are ordered as these members are. */
export interface Position {
  score: number;
  bucket: number;
  member: Bytes;
}

const bound = (score: number) => (isFinite(score) ? score : score < 0 ? '-inf' : '+inf');

/** Reads up to `count` members of one bucket that come after a position. */
export async function readRange(
  { keys, buckets }: Ledger,
  group: string,
  bucket: number,
  range: Range,
  after: Position | undefined,
  count: number,
  timeoutMs?: number,
): Promise<Position[]> {
  const key = keys.part(bucket, group, range.part);
  const min = Math.max(range.min, after ? after.score + Number(bucket < after.bucket) : -Infinity);
  const max = bound(range.max);
  const args = [key, bound(min), max, 'withscores', 'limit', 0, count];
  const reply = await buckets.read(
    bucket,
    (connection) =>
      after?.bucket === bucket && after.score === min
        ? PAGE.run(connection, [key], [min, toArgument(after.member), max, count])
        : connection.sendForBuffers<Buffer[]>('zrangebyscore', args),
    timeoutMs,
  );
  const positions: Position[] = [];
  for (let at = 0; at < reply.length; at += 2) {
    positions.push({ score: Number(reply[at + 1]), bucket, member: toBytes(reply[at]) });
  }
  return positions;
}

/** Pages of all members of one of a group's keys. One that comes or moves meanwhile may be missed or repeated. */
export async function* membersOf(
  ledger: Ledger,
  group: string,
  bucket: number,
  where: Part | Range,
  count: number,
): AsyncGenerator<Bytes[]> {
  if (where === 'records') return yield* fieldsOf(ledger, group, bucket, count);
  const range = typeof where === 'string' ? { part: where, min: -Infinity, max: Infinity } : where;
  for (let page: Position[] = []; ;) {
    page = await readRange(ledger, group, bucket, range, page.at(-1), count);
    if (page.length > 0) yield page.map(({ member }) => member);
    if (page.length < count) return;
  }
}

async function* fieldsOf({ keys, buckets }: Ledger, group: string, bucket: number, count: number) {
  let cursor = '0';
  do {
    const args = [keys.part(bucket, group, 'records'), cursor, 'count', count];
    const [next, page] = await buckets.read(bucket, (to) =>
      to.sendForBuffers<[Buffer, Buffer[]]>('hscan', args),
    );
    // A scan can give a field twice, and one field is the size.
    const fields = new Set(page.filter((_, at) => at % 2 === 0).map(toBytes));
    fields.delete(keys.base(bucket));
    if (fields.size > 0) yield [...fields];
    cursor = next.toString();
  } while (cursor !== '0');
}

/**
 * Reads the first `count` members over many buckets. What is found narrows the question for the
 * next ones, and the index's times tell when no further bucket can have an earlier due member.
 */
export async function readFirst(
  ledger: Ledger,
  group: string,
  times: ReadonlyMap<number, number>,
  range: Range,
  after: Position | undefined,
  count: number,
): Promise<Position[]> {
  const buckets = [...times].sort(([a, timeA], [b, timeB]) => timeA - timeB || a - b);
  let best: Position[] = [];
  for (let at = 0, size = FIRST_WAVE; at < buckets.length; size = Math.min(2 * size, MAX_WAVE)) {
    const worst = best.at(count - 1);
    const maxFor = (bucket: number) =>
      worst ? worst.score - Number(bucket > worst.bucket) : range.max;
    const wave = buckets
      .slice(at, (at += size))
      .filter(([bucket, time]) => range.part !== 'due' || time <= maxFor(bucket));
    const pages = await Promise.all(
      wave.map(([bucket]) =>
        readRange(ledger, group, bucket, { ...range, max: maxFor(bucket) }, after, count),
      ),
    );
    // The sort is stable, and each bucket's members are in order already.
    best = best.concat(pages.flat()).sort((a, b) => a.score - b.score || a.bucket - b.bucket);
    best = best.slice(0, count);
  }
  return best;
}
