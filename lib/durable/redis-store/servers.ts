import { ignoreRefusal, KeyspaceError, show } from '../../core/errors.js';
import { timings } from '../../core/timings.js';
import type { Connection } from '../../redis/connection.js';
import { infoField } from '../../redis/identity.js';
import type { Primary } from '../../redis/primary.js';

const SAFE_POLICY = /^(noeviction|volatile-\w+)$/;

/** How a server keeps data. What it will not tell is absent. */
export interface ServerFacts {
  maxmemory?: number;
  policy?: string;
  runId?: string;
  evictedKeys?: number;
  /** Counts that fall only when the statistics are reset. */
  counts?: Record<string, number>;
  /** Changes when the statistics are reset, and when keys arrive from another node. */
  statsMark?: string;
  hasAof?: boolean;
  /** The replicas that it lists, in sync or not. */
  replicas?: number;
  minReplicas?: number;
}

/** The memory that Redis holds against `maxmemory`, which leaves out its replicas' buffers. */
export async function readUsedMemory(connection: Connection): Promise<number> {
  const info = await connection.send<string>('info', ['memory']).catch(ignoreRefusal);
  const bytes = (field: string) => Number(infoField(info, field) ?? 0);
  return bytes('used_memory') - bytes('mem_not_counted_for_evict');
}

/** Before 7.0 no count shows `CONFIG RESETSTAT` itself, so that of each command has to. */
function readCounts(info: string): Record<string, number> {
  const lines = /^cmdstat_\w+\|/m.test(info)
    ? /^total_(commands)_processed:(\d+)/gm
    : /^(?:total|cmdstat)_(\w+)(?:_processed:|:calls=)(\d+)/gm;
  return Object.fromEntries([...info.matchAll(lines)].map(([, name, n]) => [name, Number(n)]));
}

async function readFacts(connection: Connection): Promise<ServerFacts> {
  const info = await connection.send<string>('info', ['all']).catch(ignoreRefusal);
  const field = (name: string) => infoField(info, name);
  const number = (text: string | undefined) => (text ? Number(text) : undefined);
  const read = async (name: string, setting: string) =>
    field(name) ??
    (await connection.send<string[]>('config', ['get', setting]).catch(ignoreRefusal))?.[1];
  const [maxmemory, policy, aof, minReplicas] = await Promise.all([
    read('maxmemory', 'maxmemory'),
    read('maxmemory_policy', 'maxmemory-policy'),
    read('aof_enabled', 'appendonly'),
    read('min_replicas_to_write', 'min-replicas-to-write'),
  ]);
  return {
    maxmemory: number(maxmemory),
    policy,
    hasAof: aof ? aof === '1' || aof === 'yes' : undefined,
    runId: field('run_id'),
    replicas: number(field('connected_slaves')),
    minReplicas: number(minReplicas),
    evictedKeys: number(field('evicted_keys')),
    counts: readCounts(info ?? ''),
    statsMark: `${field('cmdstat_config\\|resetstat')} ${field('cmdstat_restore-asking')}`,
  };
}

/** Why the server is no place for a ledger. A policy that is not known to be safe is refused. */
export function evictionProblem({ maxmemory, policy }: ServerFacts): KeyspaceError | undefined {
  if (!policy || SAFE_POLICY.test(policy)) return undefined;
  if (maxmemory === 0 && policy.startsWith('allkeys-')) return undefined;
  return new KeyspaceError(
    'MISCONFIGURED',
    `maxmemory-policy is ${show(policy)}${maxmemory ? ' with a maxmemory' : ''}, so the ledger of ` +
      'durable groups could be evicted. Choose noeviction or a volatile-* policy',
  );
}

/** Whether the server may have evicted a key since the checkpoint. */
export function mayHaveEvicted(then: ServerFacts | undefined, now: ServerFacts): boolean {
  const cannotEvict = ({ maxmemory, policy }: ServerFacts) =>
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

export function storageWarnings({ policy, hasAof }: ServerFacts): string[] {
  const warnings = [];
  if (!hasAof) {
    warnings.push(
      `AOF is ${hasAof === undefined ? 'not known to be on' : 'off'}, so a crash of Redis can ` +
        'lose durable expiries. Set appendonly yes',
    );
  }
  if (!policy) {
    warnings.push('maxmemory-policy cannot be read. Durable groups need one other than allkeys-*');
  }
  return warnings;
}

/** What each primary last said of itself. */
export class Servers {
  private readonly last = new WeakMap<Primary, { facts: ServerFacts; connection: Connection }>();
  private readonly asking = new WeakMap<Connection, Promise<ServerFacts>>();

  factsOf(primary: Primary | undefined): ServerFacts | undefined {
    return primary && this.last.get(primary)?.facts;
  }

  problemOf(primary: Primary | undefined): KeyspaceError | undefined {
    const facts = this.factsOf(primary);
    const problem = facts && evictionProblem(facts);
    return problem && primary?.describe(problem);
  }

  /** Whether it may pick the keys to evict by how they were used. */
  evictsByUse(primary: Primary): boolean {
    const { maxmemory, policy = 'lru' } = this.factsOf(primary) ?? {};
    return maxmemory !== 0 && (policy.endsWith('lru') || policy.endsWith('lfu'));
  }

  /** False until the server behind this connection has been asked: it may be a new one. */
  knows(primary: Primary, connection: Connection): boolean {
    return this.last.get(primary)?.connection === connection;
  }

  /** As `read`, but callers share one question. */
  ask(primary: Primary, connection: Connection): Promise<ServerFacts> {
    let facts = this.asking.get(connection);
    if (!facts) {
      facts = this.read(primary, connection).finally(() => this.asking.delete(connection));
      this.asking.set(connection, facts);
    }
    return facts;
  }

  /** What it says now. If it is silent, only its settings are known, from what it last said. */
  async readOrRecall(primary: Primary): Promise<ServerFacts> {
    const asked =
      primary.connection && this.read(primary, primary.connection).catch(() => undefined);
    const facts = asked && (await primary.life.within(timings.patience, asked));
    return facts ?? { ...this.factsOf(primary), runId: undefined };
  }

  async read(primary: Primary, connection: Connection): Promise<ServerFacts> {
    const facts = await readFacts(connection);
    this.last.set(primary, { facts, connection });
    return facts;
  }
}
