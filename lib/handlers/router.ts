import type { Bytes } from '../core/bytes.js';
import { type HashFieldExpiredEvent, type KeyEvent, NO_PARAMS } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import { type Match, PatternIndex } from '../core/pattern-index.js';
import type { HandlerQueue } from './handler-queue.js';

/** A listener on the emitter has no queue: its interest only lets the event through. */
type Target = HandlerQueue<KeyEvent> | undefined;
type Matches = readonly Match<Target>[];

/** Anybody who may publish can make up event names, and must not fill memory with them. */
const MAX_CACHED_TYPES = 256;

/** Finds the handlers of an event without visiting the others. */
export class Router {
  private readonly routes: { interest: Interest; target: Target }[] = [];
  private readonly indexes: Map<string, PatternIndex<Target>>[] = [];

  add(interest: Interest, target?: Target): void {
    this.routes.push({ interest, target });
    this.indexes.length = 0;
  }

  find(db: number, type: string, key: Bytes): Matches {
    return (this.indexes[db]?.get(type) ?? this.buildIndex(db, type)).find(key);
  }

  deliver(matches: Matches, key: Bytes, event: KeyEvent): void {
    const { fields } = event as HashFieldExpiredEvent;
    const fieldBytes = fields ? fields.reduce((sum, field) => sum + field.length + 32, 0) : 0;
    for (const { target, params } of matches) {
      target?.push(key, params === NO_PARAMS ? event : { ...event, params }, fieldBytes);
    }
  }

  private buildIndex(db: number, type: string): PatternIndex<Target> {
    const index = new PatternIndex<Target>();
    for (const { interest, target } of this.routes) {
      if (interest.dbs.includes(db) && interest.takes(type)) index.add(interest.patterns, target);
    }
    const byType = (this.indexes[db] ??= new Map());
    if (byType.size === MAX_CACHED_TYPES) byType.clear();
    byType.set(type, index);
    return index;
  }
}
