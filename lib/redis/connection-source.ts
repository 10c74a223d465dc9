import { Cluster, type ClusterNode, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { type Bytes, toBytes } from '../core/bytes.js';
import { checkAddresses, checkMembers, checkSentinels, seedUrl } from './connection-check.js';
import type { SocketOptions } from './connection.js';
import type { RedisCredentials } from './login.js';
import { optionsOfUrl } from './url.js';

/** The options of ioredis, which override what the URL says. */
type UrlOptions = RedisOptions & { url?: string };
/** Some nodes of a Cluster, and the options of ioredis for it. */
type SeedOptions = ClusterOptions & { cluster: ClusterNode[] };

/**
 * A URL or a socket's path; ioredis options, with or without a `url`; a Cluster's seeds and
 * options; or a client that serves as a template and is itself never used.
 */
export type RedisConnection = string | UrlOptions | SeedOptions | Redis | Cluster;

export interface ConnectionSource {
  /** Read it for each socket: it has the password that the app's options or client have now. */
  readonly options: SocketOptions;
  cluster?: Cluster;
  db: number;
  keyPrefix: Bytes;
}

export function resolveConnection(
  connection: RedisConnection = {},
  credentials?: RedisCredentials,
): ConnectionSource {
  const given = typeof connection === 'string' ? { url: connection } : connection;
  // The app's ioredis may be another copy than ours, so `instanceof` would not tell.
  const template = 'duplicate' in given ? given : toTemplate(given);
  checkAddresses(template);
  const cluster = template.isCluster ? (template as Cluster) : undefined;
  const nodeOptions = (options: object): RedisOptions =>
    (cluster ? (options as ClusterOptions).redisOptions : options) ?? {};
  return {
    get options() {
      const options = nodeOptions(template.options);
      const { username, password } = given === template ? options : nodeOptions(given);
      return { ...options, ...defined({ username, password }), credentials };
    },
    cluster,
    db: cluster ? 0 : ((template as Redis).options.db ?? 0),
    keyPrefix: toBytes(template.options.keyPrefix ?? ''),
  };
}

function toTemplate(given: UrlOptions | SeedOptions): Redis | Cluster {
  checkMembers(given);
  if ('cluster' in given) return toCluster(given);
  checkSentinels(given);
  const { url, ...options } = given;
  return new Redis({ ...(url && optionsOfUrl(url)), ...defined(options), lazyConnect: true });
}

function toCluster({ cluster, ...options }: SeedOptions): Cluster {
  const urls = cluster.map((seed) => (typeof seed === 'string' ? optionsOfUrl(seedUrl(seed)) : {}));
  const seeds = cluster.map((seed, index) =>
    typeof seed === 'string' ? { host: urls[index].host, port: urls[index].port } : seed,
  );
  // What a seed's URL says holds for every node, not only for that one.
  const { username, password, tls } = urls.find((url) => url.password || url.tls) ?? {};
  return new Cluster(seeds, {
    // A certificate names the host, so the name is not replaced by its IP address.
    dnsLookup: (host, done) => done(null, host),
    ...defined(options),
    redisOptions: { username, password, tls, ...defined(options.redisOptions ?? {}) },
    lazyConnect: true,
  });
}

/** Without the members that are `undefined`, as unset variables of the environment leave them. */
function defined<Options extends object>(options: Options): Partial<Options> {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries) as Partial<Options>;
}
