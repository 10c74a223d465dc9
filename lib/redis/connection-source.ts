import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import type { Cluster, ClusterOptions, RedisOptions } from 'ioredis';
import * as v from 'valibot';
import { type Bytes, toBytes } from '../core/bytes.js';
import { MAX_DB, parse, wholeNumber } from '../core/validation.js';
import type { SocketOptions } from './connection.js';
import {
  ADDRESS_MEMBERS,
  defined,
  optionsOfSeed,
  type RedisConnection,
  refuse,
  templateOf,
} from './connection-input.js';
import { seedsOf } from './ioredis-internals.js';
import type { RedisCredentials } from './login.js';

/** Where sockets lead, and how they log in. */
export interface ConnectionSource {
  /** Read it for each socket: it has the password that the app's options or client have now. */
  readonly options: SocketOptions;
  optionsFor(endpoint: RedisOptions): SocketOptions;
  cluster?: Cluster;
  db: number;
  keyPrefix: Bytes;
}

/** ioredis takes digits for a number, since both often come from the environment. */
function numberOrDigits(min: number, max: number) {
  const read = (input: unknown) =>
    typeof input === 'string' && /^\d+$/.test(input) ? Number(input) : input;
  return v.nullish(v.pipe(v.unknown(), v.transform(read), wholeNumber(min, max)));
}

const numbersSchema = v.object({
  connection: v.object({ port: numberOrDigits(1, 65_535), db: numberOrDigits(0, MAX_DB) }),
});

export function resolveConnection(
  connection: RedisConnection = {},
  credentials?: RedisCredentials,
): ConnectionSource {
  const template = templateOf(connection);
  const isObject = typeof connection === 'object';
  if (isObject) parse(numbersSchema, { connection }, 'KeyspaceNotificationsModule');
  const cluster = template.isCluster ? (template as Cluster) : undefined;
  const nodeOptions = (options: object): RedisOptions =>
    (cluster ? (options as ClusterOptions).redisOptions : options) ?? {};
  const own = template.options as RedisOptions;
  const seeds = cluster ? seedsOf(cluster).map(optionsOfSeed) : [];
  // Errors name the host, so this one must not get that far: it may hold a password.
  if ([own, ...(own.sentinels ?? []), ...seeds].some((each) => /@|:\/\//.test(each?.host ?? ''))) {
    throw refuse('has a URL as a `host`; give only the name there, or the URL as `url`');
  }
  const db = [own, nodeOptions(own), ...seeds].find((each) => Number(each.db))?.db ?? 0;
  if (cluster && db) throw refuse(`names db ${db} of a Cluster, of which only db 0 is served`);
  return {
    get options() {
      const { username, password } = nodeOptions(
        isObject && connection !== template ? (connection as object) : own,
      );
      return { ...nodeOptions(template.options), ...defined({ username, password }), credentials };
    },
    optionsFor(endpoint) {
      return withSeedName({ ...this.options, ...endpoint }, seeds);
    },
    cluster,
    db,
    keyPrefix: toBytes(own.keyPrefix ?? ''),
  };
}

/** A variable of the environment that is not set must not lead to whatever runs on localhost. */
export function checkIsSet(options: { connection?: RedisConnection }): void {
  const given = options.connection as Record<string, unknown> | undefined;
  const isUnset = (member: string) => member in Object(given) && given![member] === undefined;
  const hasAddress = [...ADDRESS_MEMBERS, 'port', 'Connector'].some((member) => given?.[member]);
  const unset = hasAddress ? undefined : ADDRESS_MEMBERS.find(isUnset);
  if (!('connection' in options) || (given !== undefined && !unset)) return;
  throw refuse(
    `${unset ? `has \`${unset}\`, which ` : ''}is undefined, as if its variable were not set. ` +
      'Set it, or leave `connection` out to mean localhost',
  );
}

/** A Cluster's nodes may announce IP addresses, while their certificate has only the seed's name. */
function withSeedName(options: SocketOptions, seeds: RedisOptions[]): SocketOptions {
  const { host = '', tls } = options as { host?: string; tls?: ConnectionOptions };
  const name = seeds.find((seed) => seed.host && !isIP(seed.host))?.host;
  if (!tls || !name || !isIP(host) || tls.servername) return options;
  const eitherName: ConnectionOptions['checkServerIdentity'] = (_, certificate) =>
    checkServerIdentity(host, certificate) && checkServerIdentity(name, certificate);
  return { ...options, tls: { checkServerIdentity: eitherName, ...tls, servername: name } };
}
