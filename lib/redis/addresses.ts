import type { NatMap, RedisOptions } from 'ioredis';

export function addressOf({ path, host, port }: RedisOptions): string {
  return path || `${host}:${port}`;
}

/** Where this app reaches a node that Sentinel or a Cluster announces at that address. */
export function mapAddress(
  natMap: NatMap | undefined,
  host: string | undefined,
  port: number,
): RedisOptions {
  const announced = `${host}:${port}`;
  const mapped = typeof natMap === 'function' ? natMap(announced) : natMap?.[announced];
  return mapped ?? { host, port };
}
