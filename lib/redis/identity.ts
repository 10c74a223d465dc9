import { ignoreRefusal } from '../core/errors.js';
import type { Connection } from './connection.js';
import type { ServerVersion } from './server-version.js';

/** Which server a socket has reached. What the server will not tell is absent. */
export interface Identity {
  server?: ServerVersion;
  /** `standalone`, `cluster` or `sentinel`. */
  mode?: string;
  isReplica: boolean;
  /** Differs between servers, and between the runs of one. */
  runId?: string;
}

export function infoField(info: string | undefined, field: string): string | undefined {
  return info && new RegExp(`^${field}:(\\S+)`, 'm').exec(info)?.[1];
}

/** Asks with `HELLO`, which no ACL can deny from Redis 6.2 on. */
export async function readRole(connection: Connection): Promise<Identity> {
  const reply = await connection.send<string[]>('hello', [2]).catch(ignoreRefusal);
  if (!reply) return { isReplica: false };
  const field = (name: string) => reply[reply.indexOf(name) + 1];
  const product = field('server') === 'valkey' ? 'Valkey' : 'Redis';
  return {
    server: { product, version: field('version') },
    mode: field('mode'),
    isReplica: field('role') === 'replica',
  };
}

/** As `readRole`, with what `INFO` adds where it is allowed. */
export async function readIdentity(connection: Connection): Promise<Identity> {
  const [role, info] = await Promise.all([
    readRole(connection),
    connection.send<string>('info', ['server']).catch(ignoreRefusal),
  ]);
  const field = (name: string) => infoField(info, name);
  // Valkey can be set to call itself Redis 7.2.4 in `HELLO`, and a Redis before 6.0 has no `HELLO`.
  const [valkey, redis] = [field('valkey_version'), field('redis_version')];
  const server: ServerVersion | undefined = valkey
    ? { product: 'Valkey', version: valkey }
    : (role.server ?? (redis ? { product: 'Redis', version: redis } : undefined));
  return { ...role, server, runId: field('run_id') };
}
