import { Cluster, type ClusterNode, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { type KeyspaceError, show } from '../core/errors.js';
import { invalid } from '../core/validation.js';

/** The options of ioredis, which override what the URL says. */
type UrlOptions = RedisOptions & { url?: string };
/** Some nodes of a Cluster, and the options of ioredis for it. */
type SeedOptions = ClusterOptions & { cluster: ClusterNode[] | undefined };

/**
 * A URL or a socket's path; ioredis options, with or without a `url`; a Cluster's seeds and
 * options; or a client that serves as a template and is itself never used.
 */
export type RedisConnection = string | UrlOptions | SeedOptions | Redis | Cluster;

const FORMS =
  'a URL such as redis://host:6379/0 (with its password percent-encoded), the path of a socket, ' +
  'ioredis options (which have no `socket`), { url, ...options }, { cluster: seeds, ...options }, ' +
  'or a Redis or Cluster of ioredis';

export const ADDRESS_MEMBERS = ['url', 'cluster', 'host', 'path', 'sentinels'];
/** What ioredis would ignore, and connect to localhost: node-redis's options, a URL, a promise. */
const FOREIGN_MEMBERS = ['socket', 'href', 'then', 'duplicate'];
/** A Cluster ignores these, unless they are in its `redisOptions`. */
const NODE_MEMBERS = ['username', 'password', 'tls'];
/** The options that a client does not list, because they have no default. */
const WITHOUT_DEFAULT =
  /^(sentinel[A-Z]\w+|\w+Timeout|tls|path|monitor|scripts|preferredSlaves|showFriendlyErrorStack)$/;

/** Gives a client that is never connected. Refuses what would lead somewhere other than was meant. */
export function templateOf(input: RedisConnection): Redis | Cluster {
  if (typeof input === 'string') return new Redis(optionsOfUrl(input));
  if (typeof input !== 'object' || !input || Array.isArray(input)) throw wrongForm(input);
  // The app's ioredis may be another copy than ours, so `instanceof` would not tell.
  if ('duplicate' in input && 'isCluster' in input) return input;
  if (FOREIGN_MEMBERS.some((member) => member in input)) throw wrongForm(input);
  const members = defined<UrlOptions & SeedOptions>(input as never);
  const { url, cluster, ...options } = members;
  const [first, second] = ADDRESS_MEMBERS.filter((name) => members[name as 'url']);
  if (second && (url || cluster))
    throw refuse(`has both \`${first}\` and \`${second}\`; give one address`);
  if (cluster !== undefined) return clusterOf(cluster, options);
  const { sentinels, name } = options;
  if (sentinels && !(Array.isArray(sentinels) && sentinels.length > 0 && name)) {
    throw refuse('for Sentinel needs a list of `sentinels` and the `name` of their primary');
  }
  if (!first && !options.Connector) checkNames(options);
  return new Redis({ ...(url !== undefined && optionsOfUrl(url)), ...options, lazyConnect: true });
}

function clusterOf(cluster: ClusterNode[], options: ClusterOptions & RedisOptions): Cluster {
  if (!Array.isArray(cluster) || cluster.length === 0) throw wrongForm(cluster);
  const misplaced = NODE_MEMBERS.find((member) => options[member as 'tls']);
  if (misplaced) throw refuse(`for a Cluster takes \`${misplaced}\` in \`redisOptions\``);
  const read = cluster.map(optionsOfSeed);
  const urls = read.filter((_, at) => typeof cluster[at] === 'string');
  const seeds = read.map(({ host, port, db }, at) =>
    typeof cluster[at] === 'string' ? { host, port, db } : cluster[at],
  );
  // What a seed's URL says holds for every node, not only for that one.
  const { username, password, tls } = urls.find((url) => url.password || url.tls) ?? {};
  return new Cluster(seeds, {
    // A certificate names the host, so the name is not replaced by its IP address.
    dnsLookup: (host, done) => done(null, host),
    ...options,
    redisOptions: { username, password, tls, ...defined(options.redisOptions ?? {}) },
    lazyConnect: true,
  });
}

function checkNames(options: object): void {
  const { options: known } = new Redis({ lazyConnect: true });
  const unknown = Object.keys(options).find((key) => !(key in known || WITHOUT_DEFAULT.test(key)));
  if (unknown === undefined) return;
  throw refuse(
    `names no address, and ioredis has no option ${show(unknown)}; ` +
      'give `url`, `host`, `path`, `sentinels` or `cluster`',
  );
}

/** A seed may be a bare `host:port`, or a port. */
export function optionsOfSeed(seed: ClusterNode): RedisOptions {
  if (typeof seed === 'number') return { port: seed };
  if (typeof seed === 'string')
    return optionsOfUrl(seed.includes('://') ? seed : `redis://${seed.trim()}`);
  if (!(seed?.host ?? seed?.port)) throw wrongForm(seed);
  return seed;
}

/** What a URL or socket path says, with ioredis's defaults for the rest. */
export function optionsOfUrl(input: string): RedisOptions {
  const url = typeof input === 'string' && tidyUrl(input);
  if (!url) throw wrongForm(input);
  return new Redis(url, { lazyConnect: true }).options;
}

/** The URL or socket path as ioredis reads it, or nothing if the text is neither. */
export function tidyUrl(input: string): string | undefined {
  const text = input.trim();
  if (/^\/[^/]/.test(text)) return text;
  const url = text.replace(/^(?:redis|valkey)(s?):/i, (_, s: string) => `redis${s.toLowerCase()}:`);
  try {
    decodeURIComponent(new URL(url).href);
    return /^rediss?:\/\/[^/]+(\/\d*)?(\?.*)?$/.test(url) ? url : undefined;
  } catch {
    return undefined;
  }
}

/** Without the members that are `undefined`, as unset variables of the environment leave them. */
export function defined<Options extends object>(options: Options): Partial<Options> {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries) as Partial<Options>;
}

/** Whatever was meant as a connection may hold a password, so it is not shown. */
function wrongForm(input: unknown): KeyspaceError {
  return refuse(`must be ${FORMS}; received a value of type ${typeof input}`);
}

export function refuse(problem: string): KeyspaceError {
  return invalid('KeyspaceNotificationsModule', `connection ${problem}`);
}
