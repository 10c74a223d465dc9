import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import { KeyspaceError, show } from '../core/errors.js';
import { seedsOf } from './ioredis-internals.js';
import { tidyUrl } from './url.js';

export const CONNECTION_RULE =
  'a URL such as redis://host:6379/0 (with its password percent-encoded), the path of a socket, ' +
  'ioredis options (which have no `socket`), { url, ...options }, { cluster: seeds, ...options }, ' +
  'or a Redis or Cluster of ioredis';

/** What ioredis would ignore, and connect to localhost: node-redis's options, a URL, a promise. */
const FOREIGN_MEMBERS = ['socket', 'href', 'then'];
const ADDRESS_MEMBERS = ['url', 'cluster', 'host', 'path', 'sentinels'];
/** A Cluster ignores these, unless they are in its `redisOptions`. */
const NODE_MEMBERS = ['username', 'password', 'tls'];
/** The options that a client does not list, because they have no default. */
const WITHOUT_DEFAULT =
  /^(sentinel[A-Z]\w+|\w+Timeout|tls|path|monitor|scripts|preferredSlaves|showFriendlyErrorStack)$/;

type Members = Record<string, unknown>;

/** Whether it has one of the forms of `CONNECTION_RULE`. */
export function isConnection(input: unknown): boolean {
  if (typeof input === 'string') return isUrl(input);
  if (!isObject(input)) return false;
  if ('duplicate' in input) return 'isCluster' in input;
  if (FOREIGN_MEMBERS.some((member) => member in input)) return false;
  if ('url' in input) return isUrl(input.url);
  if (!('cluster' in input)) return true;
  return Array.isArray(input.cluster) && input.cluster.length > 0 && input.cluster.every(isSeed);
}

const isUrl = (input: unknown) => typeof input === 'string' && tidyUrl(input) !== undefined;

const isObject = (input: unknown): input is Members =>
  typeof input === 'object' && input !== null && !Array.isArray(input);

function isSeed(seed: unknown): boolean {
  if (typeof seed === 'string') return isUrl(seedUrl(seed));
  return typeof seed === 'number' || (isObject(seed) && !!(seed.host ?? seed.port));
}

/** A seed may be a bare `host:port`. */
export function seedUrl(seed: string): string {
  return seed.includes('://') ? seed : `redis://${seed.trim()}`;
}

/** Refuses options that would lead somewhere other than was meant. */
export function checkMembers(connection: object): void {
  const members = connection as Members;
  const addresses = ADDRESS_MEMBERS.filter((member) => members[member]);
  if (addresses.length > 1 && (members.url || members.cluster)) {
    throw refuse(`has both \`${addresses[0]}\` and \`${addresses[1]}\`; give one address`);
  }
  const misplaced = members.cluster && NODE_MEMBERS.find((member) => members[member]);
  if (misplaced) throw refuse(`for a Cluster takes \`${misplaced as string}\` in \`redisOptions\``);
  if (addresses.length > 0 || members.Connector) return;
  const { options: known } = new Redis({ lazyConnect: true });
  const unknown = Object.keys(members).find((key) => !(key in known || WITHOUT_DEFAULT.test(key)));
  if (unknown === undefined) return;
  throw refuse(
    `names no address, and ioredis has no option ${show(unknown)}; ` +
      'give `url`, `host`, `path`, `sentinels` or `cluster`',
  );
}

export function checkSentinels({ sentinels, name }: RedisOptions): void {
  if (sentinels && !(Array.isArray(sentinels) && sentinels.length > 0 && name)) {
    throw refuse('for Sentinel needs a list of `sentinels` and the `name` of their primary');
  }
}

export function checkAddresses(template: Redis | Cluster): void {
  const options = template.options as RedisOptions;
  const { sentinels } = options;
  const seeds = template.isCluster ? (seedsOf(template as Cluster) as RedisOptions[]) : [];
  // Errors name the host, so this one must not get that far: it may hold a password.
  if ([options, ...(sentinels ?? []), ...seeds].some((a) => /@|:\/\//.test(a?.host ?? ''))) {
    throw refuse('has a URL as a `host`; give only the name there, or the URL as `url`');
  }
}

function refuse(problem: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', `connection ${problem}`);
}
