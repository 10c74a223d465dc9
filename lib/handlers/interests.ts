import type { EventEmitter2 } from '@nestjs/event-emitter';
import { show } from '../core/errors.js';
import { isEventType } from '../core/event-types.js';
import type { Interest } from '../core/interest.js';
import { Pattern } from '../core/pattern.js';
import type { FoundMethod } from './discovery.js';
import { invalid } from '../core/validation.js';

export const EVENT_PREFIX = 'keyspace.';

const isWildcard = (type: string) => /^\*\*?$/.test(type);

function typesOf(nestEvents: readonly unknown[]): string[] {
  const names = nestEvents.map(String).filter((name) => name.startsWith(EVENT_PREFIX));
  return names.map((name) => name.slice(EVENT_PREFIX.length));
}

function checkedTypesOf({ name, nestEvents }: FoundMethod, hasWildcards: boolean): string[] {
  const types = typesOf(nestEvents);
  for (const type of types) {
    const event = show(EVENT_PREFIX + type);
    if (isWildcard(type) && !hasWildcards) {
      const fix = "EventEmitterModule.forRoot({ wildcard: true, delimiter: '.' })";
      throw invalid(name, `${event} needs ${fix}`);
    }
    if (type.includes(`.${EVENT_PREFIX}`)) {
      throw invalid(name, `a list names the one event ${event}; stack an @OnEvent for each`);
    }
    if (!isWildcard(type) && !isEventType(type)) {
      throw invalid(name, `${event} is no event of Redis; use one such as "keyspace.expired"`);
    }
  }
  return types;
}

/** All keys, with Redis's own timing. Without a type: whatever the server happens to send. */
export function listenerInterest(handler: string, db: number, type?: string): Interest {
  return {
    handler,
    dbs: [db],
    patterns: [new Pattern('*')],
    named: type ? [type] : [],
    classes: '',
    takes: (heard) => !type || heard === type,
    onTime: false,
  };
}

/** What `@OnEvent('keyspace.<type>')` methods want, and listeners added to the emitter by hand. */
export function emitterInterests(methods: FoundMethod[], emitter: EventEmitter2, db: number) {
  const { wildcard, delimiter } = emitter as { wildcard?: boolean; delimiter?: string };
  const hasWildcards = !!wildcard && delimiter === '.';
  const handlerByType = new Map<string, string>();
  for (const type of typesOf(emitter.eventNames())) {
    const isHeard = isEventType(type) || (isWildcard(type) && hasWildcards);
    if (isHeard) handlerByType.set(type, `A listener of ${EVENT_PREFIX}${type}`);
  }
  for (const method of methods) {
    for (const type of checkedTypesOf(method, hasWildcards)) handlerByType.set(type, method.name);
  }
  return [...handlerByType].map(([type, handler]) =>
    listenerInterest(handler, db, isWildcard(type) ? undefined : type),
  );
}

/** Without `EventEmitterModule` nobody attaches `@OnEvent` methods, so they become ours. */
export function adoptNestEvents(method: FoundMethod): FoundMethod {
  const types = checkedTypesOf(method, false);
  if (types.length === 0) return method;
  const adopted = { on: { types }, options: { onTime: false } };
  return { ...method, nestEvents: [], declarations: [...method.declarations, adopted] };
}
