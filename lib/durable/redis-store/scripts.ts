import * as lua from './lua/sources.generated.js';
import { Script } from '../../redis/script.js';

// Each .lua file begins with what it takes and returns.

type Flag = 0 | 1;

/** A script on a bucket. lua/parts/bucket.lua has what they all share. */
export type BucketScript<Results> = Script<
  [results: Results, earliest: number, breaches: number, ...sizes: number[]]
>;

export type Claimed = number | Buffer | [content: Buffer, value?: Buffer | number];
export type Reconciliation =
  | [result: 0 | 1 | 2 | 3, deadline: number, work: number, isExpiryLost: Flag]
  | [conflict: 4, deadline: number, situation: number, isDelivered: Flag, start: Buffer];
export type Described =
  | []
  | [
      content: Buffer,
      now: number,
      due: Buffer | null,
      lease: Buffer | null,
      aside: Buffer | null,
      value: Buffer | null,
    ];
export type OldField = [name: Buffer, score: Buffer, content: Buffer];

const onBucket = <Results>(source: string): BucketScript<Results> => new Script(source);

export const WRITE = onBucket<number[]>(lua.write);
export const READ = onBucket<[deadline?: number, body?: Buffer, value?: Buffer]>(lua.read);
export const RECONCILE = onBucket<Reconciliation[]>(lua.reconcile);
export const OFFER = onBucket<[next: number, isUntidy: Flag, members: Buffer[]]>(lua.offer);
export const REMIND = onBucket<(Buffer | 0 | [code: number, key: Buffer])[]>(lua.remind);
export const CLAIM = onBucket<[next: number, isUntidy: Flag, ...Claimed[]]>(lua.claim);
export const FINISH = onBucket<number[]>(lua.finish);
export const SETTLE = onBucket<Flag[]>(lua.settle);
export const TIDY = onBucket<[next: number]>(lua.tidy);
export const STEER = onBucket<Flag[]>(lua.steer);
export const DESCRIBE = onBucket<Described[]>(lua.describe);
export const DROP = onBucket<[]>(lua.drop);
export const AUDIT = onBucket<[agrees: Flag, next: number, hasStrayCopies: Flag]>(lua.audit);
export const MEND = onBucket<[]>(lua.mend);
export const RECOUNT = onBucket<[cursor: Buffer]>(lua.recount);
export const TAKE = onBucket<[hasMore: number, fields: OldField[]]>(lua.take);
export const PUT = onBucket<[]>(lua.put);

export const STATS = new Script<number[]>(lua.stats);
export const PAGE = new Script<Buffer[]>(lua.page);
export const INDEX = new Script<[next: number, cutOff: number, wasLost: Flag, buckets: Buffer[]]>(
  lua.index,
);
export const ANNOUNCE = new Script<Buffer[]>(lua.announce);
export const REVISE = new Script<number>(lua.revise);
export const UPGRADE = new Script<null>(lua.upgrade);
