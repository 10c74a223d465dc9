import type { Conflict, EvictionFacts, Ruling } from './watch-store.js';

/**
 * What is known of why a key is not as its entry says.
 * - `expired`, `deleted`, `evicted`: the key's events say so.
 * - `nothing`: no event says, and the server cannot have evicted the key.
 * - `unsure`: no event says, and it may have.
 */
export type Evidence = 'expired' | 'deleted' | 'evicted' | 'nothing' | 'unsure';

export type Situation = keyof typeof DECISIONS;

/** What becomes of an entry. docs/ledger.md has the same table, which a test compares with this. */
// prettier-ignore
export const DECISIONS = {
  'missing, deadline ahead':  { expired: 'expired', deleted: 'cancel',   evicted: 'evicted',  nothing: 'cancel',   unsure: 'doubt' },
  'missing, deadline passed': { expired: 'expired', deleted: 'cancel',   evicted: 'evicted',  nothing: 'doubt',    unsure: 'doubt' },
  'missing, known to be so':  { expired: 'expired', deleted: 'keep',     evicted: 'keep',     nothing: 'keep',     unsure: 'keep' },
  'there, deadline passed':   { expired: 'expired', deleted: 'extended', evicted: 'extended', nothing: 'extended', unsure: 'extended' },
  'there, deadline ahead':    { expired: 'keep',    deleted: 'keep',     evicted: 'keep',     nothing: 'keep',     unsure: 'keep' },
  'no entry':                 { expired: 'keep',    deleted: 'keep',     evicted: 'keep',     nothing: 'keep',     unsure: 'keep' },
} as const satisfies Record<string, Record<Evidence, Ruling['entry']>>;

export function situationOf({ isAlive, entry }: Pick<Conflict, 'isAlive' | 'entry'>): Situation {
  if (!entry) return 'no entry';
  if (!isAlive && entry.fate !== 'alive') return 'missing, known to be so';
  return `${isAlive ? 'there' : 'missing'}, deadline ${entry.isPast ? 'passed' : 'ahead'}`;
}

/** Whether the server may have evicted a key since the checkpoint. */
export function mayHaveEvicted(then: EvictionFacts | undefined, now: EvictionFacts): boolean {
  const cannotEvict = ({ maxmemory, policy }: EvictionFacts) =>
    maxmemory === 0 || policy === 'noeviction';
  if (cannotEvict(then ?? now) && cannotEvict(now) && !now.evictedKeys) return false;
  // A restart or CONFIG RESETSTAT starts the count again, and then it proves nothing.
  const isSameCount =
    now.runId !== undefined &&
    now.runId === then?.runId &&
    now.statsMark === then.statsMark &&
    Object.entries(then.counts ?? {}).every(([name, n]) => (now.counts?.[name] ?? 0) >= n);
  return !isSameCount || now.evictedKeys === undefined || now.evictedKeys !== then.evictedKeys;
}
