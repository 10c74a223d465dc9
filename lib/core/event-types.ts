// prettier-ignore
const EVENTS_BY_CLASS = {
  g: ['copy_to', 'del', 'expire', 'move_from', 'move_to',
    'persist', 'rename_from', 'rename_to', 'restore'],
  $: ['append', 'incrby', 'incrbyfloat', 'pfadd', 'set',
    'setbit', 'setrange'],
  l: ['linsert', 'lpop', 'lpush', 'lrem', 'lset',
    'ltrim', 'rpop', 'rpush', 'sortstore'],
  s: ['sadd', 'sdiffstore', 'sinterstore', 'spop', 'srem',
    'sunionstore'],
  h: ['hdel', 'hexpire', 'hexpired', 'hincrby', 'hincrbyfloat',
    'hpersist', 'hset'],
  z: ['georadiusstore', 'geosearchstore', 'zadd', 'zdiffstore', 'zincr',
    'zinterstore', 'zpopmax', 'zpopmin', 'zrangestore', 'zrem',
    'zremrangebylex', 'zremrangebyrank', 'zremrangebyscore', 'zunionstore'],
  x: ['expired'],
  e: ['evicted'],
  t: ['xadd', 'xdel', 'xgroup-create', 'xgroup-createconsumer', 'xgroup-delconsumer',
    'xgroup-destroy', 'xgroup-setid', 'xsetid', 'xtrim'],
  m: ['keymiss'],
  n: ['new'],
  o: ['overwritten'],
  c: ['type_changed'],
  a: ['ardel', 'ardelrange', 'arinsert', 'armset', 'arring',
    'arseek', 'arset'],
} as const;

/** An event that Redis itself sends. */
type RedisEventType = (typeof EVENTS_BY_CLASS)[keyof typeof EVENTS_BY_CLASS][number];

/** An event of Redis, or of a Redis module, whose names have a dot: `json.set`. */
export type KeyEventType = RedisEventType | `${string}.${string}`;

const CLASS_BY_EVENT = new Map<string, string>(
  Object.entries(EVENTS_BY_CLASS).flatMap(([letter, types]) => types.map((type) => [type, letter])),
);

export const EVENT_TYPES = [...CLASS_BY_EVENT.keys()];

/** Events after which the key no longer exists. */
export const REMOVALS = new Set(['del', 'expired', 'evicted', 'rename_from', 'move_from']);

/** Events after which the key may have a new deadline. Only the first says so. */
export const DEADLINE_EVENTS = new Set(['expire', 'rename_to', 'copy_to', 'move_to', 'restore']);

const NON_CHANGES = new Set(['expire', 'persist', 'hexpire', 'hpersist', ...eventsOf('mnoc')]);

/** Whether the event is of class `A` and changes the key's content or removes it. */
export function isChange(type: string): boolean {
  return !NON_CHANGES.has(type);
}

/** Whether the name could be an event of a module or of a later Redis. */
export function isWellFormed(type: string): boolean {
  return /^[a-z][\w.:-]{0,63}$/i.test(type);
}

export function isEventType(type: string): boolean {
  return CLASS_BY_EVENT.has(type) || (isWellFormed(type) && type.includes('.'));
}

export function classOf(type: string): string {
  return CLASS_BY_EVENT.get(type) ?? 'd';
}

export function eventsOf(classes: string): string[] {
  return EVENT_TYPES.filter((type) => classes.includes(classOf(type)));
}
