import type { Bytes } from '../core/bytes.js';
import { type HashFieldExpiredEvent, type KeyEvent, keyEvent, NO_PARAMS } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import type { Message } from '../core/messages.js';
import { type Match, PatternIndex } from '../core/pattern-index.js';
import type { Turn } from '../core/turn.js';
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
  private readonly groups = new Map<Target, string>();

  add(interest: Interest, target?: Target): void {
    this.routes.push({ interest, target });
    if (interest.group) this.groups.set(target, interest.group);
    this.indexes.length = 0;
  }

  find(db: number, type: string, key: Bytes): Matches {
    return (this.indexes[db]?.get(type) ?? this.buildIndex(db, type)).find(key);
  }

  deliver(matches: Matches, key: Bytes, event: KeyEvent, skipsShared = false): void {
    const skips = skipsShared && this.groups.size > 0;
    for (const match of matches) {
      if (!skips || !this.groups.has(match.target)) push(match, key, event);
    }
  }

  deliverShared(group: string, { db, type, key, fields }: Message, turn: Turn): void {
    const match = this.find(db, type, key).find(({ target }) => this.groups.get(target) === group);
    if (match) push(match, key, keyEvent(db, type, key, fields), turn);
    else turn.end();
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

function push({ target, params }: Match<Target>, key: Bytes, event: KeyEvent, turn?: Turn): void {
  const { fields } = event as HashFieldExpiredEvent;
  const fieldBytes = fields ? fields.reduce((sum, field) => sum + field.length + 32, 0) : 0;
  target?.push(key, params === NO_PARAMS ? event : { ...event, params }, fieldBytes, turn);
}
