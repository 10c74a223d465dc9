import { KeyspaceError } from '../core/errors.js';
import { classOf } from '../core/event-types.js';

export interface ServerVersion {
  product: 'Redis' | 'Valkey';
  version: string;
}

type Since = Partial<Record<ServerVersion['product'], string>>;

const OLDEST: Since = { Redis: '6.0', Valkey: '7.2' };
const REDIS_6_2: Since = { Redis: '6.2', Valkey: '7.2' };
const FIELD_EXPIRY: Since = { Redis: '7.4', Valkey: '9.0' };

/** The first versions of the flags and events that Redis 6.0 lacks. */
const SINCE: Record<string, Since | undefined> = {
  d: { Redis: '6.2.2', Valkey: '7.2' },
  n: { Redis: '7.0', Valkey: '7.2' },
  o: { Redis: '8.2' },
  c: { Redis: '8.2' },
  a: { Redis: '8.8' },
  T: { Redis: '8.8' },
  copy_to: REDIS_6_2,
  geosearchstore: REDIS_6_2,
  'xgroup-createconsumer': REDIS_6_2,
  zdiffstore: REDIS_6_2,
  zrangestore: REDIS_6_2,
  hexpire: FIELD_EXPIRY,
  hexpired: FIELD_EXPIRY,
  hpersist: FIELD_EXPIRY,
};

function reaches(server: ServerVersion, since: Since | undefined): boolean {
  if (!since) return true;
  const first = since[server.product];
  return !!first && server.version.localeCompare(first, 'en', { numeric: true }) >= 0;
}

export function checkSupported(server: ServerVersion | undefined): void {
  if (!server || reaches(server, OLDEST)) return;
  const message = `this is ${server.product} ${server.version}. Use Redis 6.0 or later, or Valkey`;
  throw new KeyspaceError('MISCONFIGURED', message);
}

/** Whether it knows `CLIENT NO-TOUCH`, or may know it. */
export function hasNoTouch(server: ServerVersion | undefined): boolean {
  return !server || reaches(server, { Redis: '7.2', Valkey: '7.2' });
}

/** A server that does not tell its version is taken for the oldest that knows `d`. */
export function knowsFlag(server: ServerVersion | undefined, letter: string): boolean {
  return reaches(server ?? { product: 'Redis', version: '6.2.2' }, SINCE[letter]);
}

/** The versions that send the event, if this server is not one of them. */
export function versionNeeded(server: ServerVersion, type: string): string | undefined {
  const since = SINCE[type] ?? SINCE[classOf(type)];
  if (!since || reaches(server, since)) return undefined;
  return Object.entries(since)
    .map(([product, version]) => `${product} ${version}`)
    .join(' or ');
}
