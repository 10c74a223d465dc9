import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { about, isTransient, KeyspaceError, messageOf, show } from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';
import { MemoryBudget } from '../core/memory-budget.js';
import { Status } from '../core/status.js';
import { resolveOptions } from '../engine/options.js';
import { RedisEngine } from '../engine/redis-engine.js';
import { addressOf } from '../redis/addresses.js';
import { Connection } from '../redis/connection.js';
import { type RedisConnection, resolveConnection } from '../redis/connection-source.js';
import { readRole } from '../redis/identity.js';
import { optionsOfUrl, tidyUrl } from '../redis/url.js';
import type { Options } from './arguments.js';
import type { Shell } from './run.js';

type Server = RedisOptions & { tls?: ConnectionOptions };

const TLS_FILES = { ca: 'tls-ca', cert: 'tls-cert', key: 'tls-key' } as const;

/** An engine that is never started: it hears no event, registers nothing and runs no group. */
export async function connect(
  given: Options,
  env: Shell['env'],
  warn: (message: string) => void,
): Promise<RedisEngine> {
  const server = serverOf(given, env);
  const connection =
    given.sentinel === undefined ? await direct(server) : bySentinel(server, given.sentinel, env);
  const options = resolveOptions({ connection, prefix: given.prefix, workers: false });
  const status = new Status().on('log', (level, message) => level === 'warn' && warn(message));
  return new RedisEngine({
    options,
    db: resolveConnection(connection).db,
    budget: new MemoryBudget(options.memoryBudgetBytes),
    dispatch: { interests: [], shared: [], event() {}, isIdle: true, async idle() {} },
    status,
    keepsFormat: true,
    durableHandlers: () => [],
  });
}

function serverOf(given: Options, env: Shell['env']): Server {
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

function bySentinel(server: Server, name: string, env: Shell['env']): RedisConnection {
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
  const { host, port, username, password, tls, keyPrefix } = server;
  return { cluster: [{ host, port }], keyPrefix, redisOptions: { username, password, tls } };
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

function wrongInput(message: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', message);
}
