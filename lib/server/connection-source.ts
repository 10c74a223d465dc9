import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import { type Bytes, toBytes } from '../core/bytes.js';

/** A URL, ioredis options, or a client that serves as a template and is itself never used. */
export type RedisConnection = string | RedisOptions | Redis | Cluster;

export interface ConnectionSource {
  options: RedisOptions;
  cluster?: Cluster;
  db: number;
  keyPrefix: Bytes;
}

export function resolveConnection(connection: RedisConnection = {}): ConnectionSource {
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

function toTemplate(connection: RedisConnection): Redis | Cluster {
  if (typeof connection === 'string') return new Redis(connection, { lazyConnect: true });
  return 'duplicate' in connection ? connection : new Redis({ ...connection, lazyConnect: true });
}

export function addressOf({ sentinels, name, path, host, port }: RedisOptions): string {
  return (sentinels ? name : path) || `${host}:${port}`;
}
