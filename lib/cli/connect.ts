import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { toBytes } from '../core/bytes.js';
import { about, isTransient, KeyspaceError, messageOf, show, wrongInput } from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';
import { Namespace } from '../core/namespace.js';
import { Status } from '../core/status.js';
import { Admin } from '../durable/groups/admin.js';
import { RedisStore } from '../durable/redis-store/redis-store.js';
import { resolveOptions } from '../engine/options.js';
import { addressOf } from '../redis/addresses.js';
import { openTopology } from '../redis/cluster-topology.js';
import { Connection } from '../redis/connection.js';
import { optionsOfUrl, type RedisConnection, tidyUrl } from '../redis/connection-input.js';
import { readRole } from '../redis/identity.js';
import type { Topology } from '../redis/topology.js';
import type { Options } from './arguments.js';

export type Environment = Record<string, string | undefined>;

/** The ledger on the server that the command line names. */
export interface OpenLedger {
  topology: Topology;
  store: RedisStore;
  groups: Admin;
}

type Server = RedisOptions & { tls?: ConnectionOptions };

const TLS_FILES = { ca: 'tls-ca', cert: 'tls-cert', key: 'tls-key' } as const;

/** It hears no event, registers nothing and runs no group. Its sockets close when `life` ends. */
export async function connect(
  given: Options,
  env: Environment,
  life: Lifetime,
  warn: (message: string) => void,
): Promise<OpenLedger> {
  const server = serverOf(given, env);
  const connection =
    given.sentinel === undefined ? await direct(server) : bySentinel(server, given.sentinel, env);
  const options = resolveOptions({ connection, prefix: given.prefix });
  const status = new Status().on('log', (level, message) => level === 'warn' && warn(message));
  const topology = openTopology(options.source, status, life);
  const store = new RedisStore(
    topology,
    new Namespace(options.source.keyPrefix, toBytes(options.prefix)),
    {
      ...options,
      // Migrating would shut the old release out of its ledger.
      mayMigrate: false,
      isWorker: false,
      handlers: () => [],
      watcherOf: () => undefined,
    },
  );
  return { topology, store, groups: new Admin(store) };
}

function serverOf(given: Options, env: Environment): Server {
  const url = given.url ?? env.REDIS_URL;
  if (!url) throw wrongInput('No server is named. Pass --url redis://host:port, or set REDIS_URL');
  if (!tidyUrl(url)) {
    const rule = 'redis://user:password@host:port/db, with its password percent-encoded';
    throw wrongInput(`The URL is malformed. Write it as ${rule}`);
  }
  const server = { ...optionsOfUrl(url), keyPrefix: given['key-prefix'] };
  const files = Object.entries(TLS_FILES).flatMap(([member, option]) => {
    const path = given[option];
    if (path === undefined) return [];
    if (!server.tls) throw wrongInput(`--${option} needs a URL that begins with rediss://`);
    return [[member, read(option, path)] as const];
  });
  return { ...server, tls: server.tls ? Object.fromEntries(files) : undefined };
}

function read(option: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw wrongInput(
      `--${option} must name a PEM file; received ${show(path)} (${messageOf(error)})`,
    );
  }
}

function bySentinel(server: Server, name: string, env: Environment): RedisConnection {
  const { host, port, tls } = server;
  return {
    ...server,
    name,
    sentinels: [{ host, port }],
    sentinelUsername: env.REDIS_SENTINEL_USERNAME,
    sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
    sentinelTLS: tls,
    enableTLSForSentinelMode: !!tls,
  };
}

/** The server itself, or the Cluster of which it says that it is a node. */
async function direct(server: Server): Promise<RedisConnection> {
  const mode = await modeOf(server);
  if (mode === 'sentinel') {
    throw wrongInput('The URL leads to a Sentinel. Add --sentinel with the name of its primary');
  }
  if (mode !== 'cluster') return server;
  const { host, port, db, username, password, tls, keyPrefix } = server;
  return { cluster: [{ host, port }], keyPrefix, redisOptions: { db, username, password, tls } };
}

async function modeOf(server: Server): Promise<string | undefined> {
  const life = new Lifetime();
  try {
    return (await readRole(await new Connection(server, life).open())).mode;
  } catch (cause) {
    const error = about(`Redis at ${addressOf(server)}`, cause);
    if (!isTransient(error)) throw error;
    const fix = 'Check the URL and the server. TLS needs rediss://, and often --tls-ca';
    throw new KeyspaceError('UNAVAILABLE', `${error.message}. ${fix}`);
  } finally {
    life.end();
  }
}
