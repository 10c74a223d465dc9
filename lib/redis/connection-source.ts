import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import { type Bytes, toBytes } from '../core/bytes.js';
import { KeyspaceError } from '../core/errors.js';

/** A URL, ioredis options, or a client that serves as a template and is itself never used. */
export type RedisConnection = string | RedisOptions | Redis | Cluster;

export interface ConnectionSource {
  options: RedisOptions;
  cluster?: Cluster;
  db: number;
  keyPrefix: Bytes;
}

export function resolveConnection(connection: RedisConnection = {}): ConnectionSource {
  checkAddresses(connection);
  const template = toTemplate(connection);
  const keyPrefix = toBytes(template.options.keyPrefix ?? '');
  // The app's ioredis may be another copy than ours, so `instanceof` would not tell.
  if (template.isCluster) {
    const cluster = template as Cluster;
    return { options: cluster.options.redisOptions ?? {}, cluster, db: 0, keyPrefix };
  }
  const { options } = template as Redis;
  return { options, db: options.db ?? 0, keyPrefix };
}

function checkAddresses(connection: RedisConnection): void {
  if (typeof connection === 'string') return;
  // The seeds are private to a Cluster. Those that are text are parsed as URLs.
  const { startupNodes = [] } = connection as { startupNodes?: RedisOptions[] };
  const options = ('duplicate' in connection ? connection.options : connection) as RedisOptions;
  const { sentinels, name } = options;
  const refuse = (problem: string) => new KeyspaceError('INVALID_INPUT', `connection ${problem}`);
  if (sentinels && !(Array.isArray(sentinels) && sentinels.length > 0 && name)) {
    throw refuse('for Sentinel needs a list of `sentinels` and the `name` of their primary');
  }
  // Errors name the host, so this one must not get that far: it may hold a password.
  if ([options, ...(sentinels ?? []), ...startupNodes].some((a) => /@|:\/\//.test(a?.host ?? ''))) {
    throw refuse('has a URL as a `host`; give only the name there, or the URL in place of options');
  }
}

function toTemplate(connection: RedisConnection): Redis | Cluster {
  if (typeof connection === 'string') return new Redis(connection, { lazyConnect: true });
  return 'duplicate' in connection ? connection : new Redis({ ...connection, lazyConnect: true });
}

export function addressOf({ sentinels, name, path, host, port }: RedisOptions): string {
  return (sentinels ? name : path) || `${host}:${port}`;
}
