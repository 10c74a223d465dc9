import type { EventEmitter2 } from '@nestjs/event-emitter';
import { show } from '../core/errors.js';
import { isEventType } from '../core/event-types.js';
import type { Interest } from '../core/interest.js';
import { Pattern } from '../core/pattern.js';
import type { FoundMethod } from './discovery.js';
import { invalid } from '../core/validation.js';
import { hasWildcards } from './nest-internals.js';

const isWildcard = (type: string) => /^\*\*?$/.test(type);

function listenedTypes(nestEvents: readonly unknown[], prefix: string): string[] {
  const names = nestEvents.map(String).filter((name) => name.startsWith(prefix));
  return names.map((name) => name.slice(prefix.length));
}

function checkedTypesOf(
  { name, nestEvents }: FoundMethod,
  prefix: string,
  takesWildcards: boolean,
): string[] {
  const types = listenedTypes(nestEvents, prefix);
  for (const type of types) {
    const event = show(prefix + type);
    if (isWildcard(type) && !takesWildcards) {
      const fix = "EventEmitterModule.forRoot({ wildcard: true, delimiter: '.' })";
      throw invalid(name, `${event} needs ${fix}`);
    }
    if (type.includes(`.${prefix}`)) {
      throw invalid(name, `a list names the one event ${event}; stack an @OnEvent for each`);
    }
    if (!isWildcard(type) && !isEventType(type)) {
      throw invalid(name, `${event} is no event of Redis; use one such as "${prefix}expired"`);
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
export function emitterInterests(
  methods: FoundMethod[],
  emitter: EventEmitter2,
  prefix: string,
  db: number,
) {
  const takesWildcards = hasWildcards(emitter);
  const handlerByType = new Map<string, string>();
  for (const type of listenedTypes(emitter.eventNames(), prefix)) {
    const isHeard = isEventType(type) || (isWildcard(type) && takesWildcards);
    if (isHeard) handlerByType.set(type, `A listener of ${prefix}${type}`);
  }
  for (const method of methods) {
    for (const type of checkedTypesOf(method, prefix, takesWildcards))
      handlerByType.set(type, method.name);
  }
  return [...handlerByType].map(([type, handler]) =>
    listenerInterest(handler, db, isWildcard(type) ? undefined : type),
  );
}
