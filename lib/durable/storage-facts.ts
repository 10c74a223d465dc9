import { ignoreRefusal, KeyspaceError } from '../core/errors.js';
import type { Connection } from '../redis/connection.js';

/** How a server keeps data. What it will not tell is absent. */
export interface StorageFacts {
  maxmemory?: number;
  policy?: string;
  hasAof?: boolean;
  /** False only if no key can have been evicted. */
  mayEvict: boolean;
}

export async function readStorageFacts(connection: Connection): Promise<StorageFacts> {
  const info = await connection.send<string>('info').catch(ignoreRefusal);
  const read = async (infoField: string, setting?: string) => {
    const fromInfo = info && new RegExp(`^${infoField}:(\\S+)`, 'm').exec(info)?.[1];
    if (fromInfo || !setting) return fromInfo;
    return (await connection.send<string[]>('config', ['get', setting]).catch(ignoreRefusal))?.[1];
  };
  const [maxmemory, policy, aof, evicted] = await Promise.all([
    read('maxmemory', 'maxmemory'),
    read('maxmemory_policy', 'maxmemory-policy'),
    read('aof_enabled', 'appendonly'),
    read('evicted_keys'),
  ]);
  return {
    maxmemory: maxmemory ? Number(maxmemory) : undefined,
    policy,
    hasAof: aof ? aof === '1' || aof === 'yes' : undefined,
    mayEvict: (maxmemory !== '0' && policy !== 'noeviction') || Number(evicted) > 0,
  };
}

export function evictionProblem({ maxmemory, policy }: StorageFacts): KeyspaceError | undefined {
  if (!maxmemory || !policy?.startsWith('allkeys')) return undefined;
  return new KeyspaceError(
    'MISCONFIGURED',
    `maxmemory-policy is "${policy}" with a maxmemory, so the ledger of durable groups could be ` +
      'evicted. Choose noeviction or a volatile-* policy',
  );
}

export function storageWarnings({ policy, hasAof }: StorageFacts): string[] {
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
