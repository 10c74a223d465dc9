import type { DurableOptions } from '../core/durable.js';
import type { KeyEventType } from '../core/event-types.js';
import type {
  DurableExpiry,
  DurableReminder,
  HashFieldExpiredEvent,
  KeyEvent,
  KeyExpiredEvent,
  KeyspaceGap,
} from '../core/events.js';
import { invalid } from '../core/validation.js';

/**
 * A Redis glob, or a list of them, relative to the connection's `keyPrefix`. `<name>` takes one or
 * more bytes other than `:` into `event.params.name`; `\<` is a literal.
 */
export type KeyPattern = string | readonly string[];

/** The option that every decorator takes. */
export interface ConnectionOptions {
  /**
   * The `name` that the server was given in `forRoot()`.
   * @default the connection without a name
   */
  connection?: string;
}

/** The options that all key decorators take. */
export interface HandlerOptions extends ConnectionOptions {
  /**
   * The database, or a list of them.
   * @default the connection's
   */
  db?: number | readonly number[];
  /**
   * Calls that may run at once, each for another key.
   * @default 16
   */
  concurrency?: number;
  /**
   * Milliseconds after which a call counts as failed, and its slot is free for the next.
   * @default 300_000
   */
  timeoutMs?: number;
  /**
   * Whether keys are read at their deadline, so that `expired` comes at once. `false` gives Redis's
   * own timing, which can be minutes late.
   * @default true
   */
  onTime?: boolean;
  /**
   * Gives each event to one of the instances that have this group. Nothing is stored in Redis.
   * @default none: every instance gets each event
   */
  shared?: { group: string };
}

/** The options of a durable `@OnKeyExpired`. */
export interface DurableHandlerOptions<Data = unknown> extends HandlerOptions {
  /** Delivers each expiry to one instance, with its value, whatever was down at the deadline. */
  durable: DurableOptions<Data>;
  /**
   * Not allowed: a durable group is on one instance already.
   * @default none
   */
  shared?: never;
  /**
   * Not allowed here: a group's milliseconds belong in `durable`.
   * @default none
   */
  timeoutMs?: never;
}

/** The options of `@OnKeyExpiring`. */
export interface ReminderOptions<Data = unknown> extends Pick<
  HandlerOptions,
  'connection' | 'concurrency'
> {
  /** How many milliseconds before a key's deadline the method is called. At least 1. */
  beforeMs: number;
  /** The group that delivers each reminder to one instance. */
  durable: DurableOptions<Data>;
}

/** The check of `strictFunctionTypes`, which a new Nest project has switched off. */
export type Taking<Event, Method> = Method extends (event: infer Taken) => unknown
  ? [Event] extends [Taken]
    ? unknown
    : { 'The parameter must be able to take': Event }
  : never;

/** Fits only a method that can take an `Event`. */
export type HandlerDecorator<Event> = <Method extends (event: Event) => unknown>(
  target: object,
  name: string,
  descriptor: TypedPropertyDescriptor<Method> & Taking<Event, Method>,
) => void;

/** A decorator's arguments, unchecked until boot can name the handler. */
export interface Declaration {
  /** Event names, or what stands for many. */
  on: { types: unknown } | 'changes' | 'reminders' | 'gaps';
  pattern?: unknown;
  options?: unknown;
}

/** A fixed string, so that the ESM and CommonJS builds find each other's handlers. */
export const DECLARATIONS = 'nestjs-keyspace-notifications:declarations';

/** The prototypes of all classes that have a handler, so that boot can name those it cannot find. */
export const decoratedPrototypes = new Set<object>();

/** The `connection` option, which is still unchecked. */
export function connectionOf({ options }: Declaration): unknown {
  return (options as ConnectionOptions | null | undefined)?.connection;
}

/** Kept by name rather than on the function, which another decorator may replace. */
function declare<Event>(declaration: Declaration): HandlerDecorator<Event> {
  return (target, name) => {
    // Nest lists only methods with a name.
    if (typeof name !== 'string')
      throw invalid(String(name), 'a handler needs a name, not a symbol');
    const below = (Reflect.getOwnMetadata(DECLARATIONS, target, name) ?? []) as Declaration[];
    Reflect.defineMetadata(DECLARATIONS, [declaration, ...below], target, name);
    if (Object.hasOwn(target, 'constructor')) decoratedPrototypes.add(target);
  };
}

/**
 * Calls the method for the named events, such as `'hset'` or a module's `'json.set'`.
 * @param pattern Default `'*'`.
 */
export function OnKeyEvent<Type extends KeyEventType>(
  types: Type | readonly Type[],
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyEvent<Type>> {
  return declare({ on: { types }, pattern, options });
}

/** Calls the method on one instance when a key expires, and again until it succeeds. */
export function OnKeyExpired<Data = unknown>(
  pattern: KeyPattern,
  options: DurableHandlerOptions<Data>,
): HandlerDecorator<DurableExpiry<Data>>;
/**
 * Calls the method on every instance when a key expires.
 * @param pattern Default `'*'`.
 */
export function OnKeyExpired(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyExpiredEvent>;
export function OnKeyExpired(pattern?: KeyPattern, options?: HandlerOptions): unknown {
  return OnKeyEvent('expired', pattern, options);
}

/** Calls the method on one instance `beforeMs` before a key's deadline, once for each deadline. */
export function OnKeyExpiring<Data = unknown>(
  pattern: KeyPattern,
  options: ReminderOptions<Data>,
): HandlerDecorator<DurableReminder<Data>> {
  return declare({ on: 'reminders', pattern, options });
}

/**
 * Calls the method when Redis evicts a key for lack of memory.
 * @param pattern Default `'*'`.
 */
export function OnKeyEvicted(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyEvent<'evicted'>> {
  return OnKeyEvent('evicted', pattern, options);
}

/**
 * Calls the method when a key is deleted.
 * @param pattern Default `'*'`.
 */
export function OnKeyDeleted(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyEvent<'del'>> {
  return OnKeyEvent('del', pattern, options);
}

/**
 * Calls the method when a string key is set.
 * @param pattern Default `'*'`.
 */
export function OnKeySet(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyEvent<'set'>> {
  return OnKeyEvent('set', pattern, options);
}

/**
 * Calls the method for any event that changes or removes a key, both sides of a rename included.
 * @param pattern Default `'*'`.
 */
export function OnKeyChanged(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<KeyEvent> {
  return declare({ on: 'changes', pattern, options });
}

/**
 * Calls the method when fields of a hash expire, with Redis's own timing. Needs Redis 7.4 or Valkey 9.
 * @param pattern Default `'*'`.
 */
export function OnHashFieldExpired(
  pattern?: KeyPattern,
  options?: HandlerOptions,
): HandlerDecorator<HashFieldExpiredEvent> {
  return OnKeyEvent('hexpired', pattern, options);
}

/** Calls the method at the end of any period in which events may have been missed, boot included. */
export function OnKeyspaceGap(
  options?: Pick<HandlerOptions, 'connection' | 'timeoutMs'>,
): HandlerDecorator<KeyspaceGap> {
  return declare({ on: 'gaps', options });
}
