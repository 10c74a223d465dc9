import { type Observable, Subject } from 'rxjs';
import { type Bytes, toBytes } from '../core/bytes.js';
import type { Dispatch, SharedHandler } from '../core/dispatch.js';
import { isEventType } from '../core/event-types.js';
import { keyEvent, type KeyEvent, NO_PARAMS } from '../core/events.js';
import { type Interest, matchEvent, typesOf } from '../core/interest.js';
import { type Match, PatternIndex } from '../core/pattern-index.js';
import type { Status } from '../core/status.js';
import type { HandlerQueue } from './handler-queue.js';
import type { Handlers } from './handlers.js';
import type { NestEvents } from './nest-events.js';
import type { Queues } from './queues.js';

/** Without a queue, a route only lets the event through to Nest's listeners and to observers. */
type Target = HandlerQueue | undefined;
type Matches = readonly Match<Target>[];

/** Anybody who may publish can make up event names, and must not fill memory with them. */
const MAX_CACHED_TYPES = 256;

/** Hands one connection's events and gaps to its plain handlers, Nest listeners and observers. */
export class Dispatcher implements Dispatch {
  readonly events$: Observable<KeyEvent>;
  readonly shared: SharedHandler[] = [];
  private readonly stream = new Subject<KeyEvent>();
  private readonly routes: { interest: Interest; target: Target }[] = [];
  /** By database and type, so that an event meets only the patterns that it may match. */
  private readonly indexes: Map<string, PatternIndex<Target>>[] = [];

  constructor(
    private readonly db: number,
    private readonly queues: Queues,
    private readonly nestEvents: NestEvents,
    private readonly status: Status,
  ) {
    this.events$ = queues.invoker.observable(this.stream);
  }

  get interests(): Interest[] {
    return this.routes.map(({ interest }) => interest);
  }

  get isObserved(): boolean {
    return this.stream.observed;
  }

  get isIdle(): boolean {
    return this.queues.isIdle && this.nestEvents.isIdle;
  }

  /** Makes the queues and routes. */
  start({ plain, gap }: Handlers, listeners: readonly Interest[]): void {
    for (const handler of plain) {
      const { group, interests } = handler;
      const queue = this.queues.create(handler);
      if (group) this.shared.push(sharedHandler(group, interests, queue));
      for (const interest of interests) {
        this.routes.push({ interest, target: group ? undefined : queue });
      }
    }
    const types = this.interests.flatMap(typesOf);
    this.nestEvents.consume(new Set(types), (type, payload) => this.emitted(type, payload));
    for (const interest of listeners) this.routes.push({ interest, target: undefined });
    for (const handler of gap) {
      const queue = this.queues.create(handler);
      this.status.on('gap', (period) => queue.push('', period));
    }
  }

  event(db: number, type: string, key: Bytes, fields?: string[]): void {
    const matches = this.find(db, type, key);
    if (matches.length === 0) {
      if (!isEventType(type)) this.status.counters.malformed++;
      return;
    }
    this.status.counters.events++;
    const event = keyEvent(db, type, key, fields);
    deliver(matches, key, event);
    this.nestEvents.emitKeyEvent(type, event);
    if (this.stream.observed) this.stream.next(event);
  }

  async idle(): Promise<void> {
    await this.queues.idle();
    await this.nestEvents.idle();
  }

  /** Ends `events$`. */
  complete(): void {
    this.stream.complete();
  }

  private find(db: number, type: string, key: Bytes): Matches {
    return (this.indexes[db]?.get(type) ?? this.buildIndex(db, type)).find(key);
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

  /** The app has emitted a key's event itself, perhaps with no more than `{ key }`. */
  private emitted(type: string, payload: unknown): void {
    const given = payload as Partial<KeyEvent> | undefined;
    const source = given?.keyBuffer ?? given?.key;
    if (typeof source !== 'string' && !Buffer.isBuffer(source)) return;
    const [db, key] = [given?.db ?? this.db, toBytes(source)];
    deliver(this.find(db, type, key), key, { ...given, ...keyEvent(db, type, key) });
    for (const handler of this.shared) handler.take({ db, type, key });
  }
}

function deliver(matches: Matches, key: Bytes, event: KeyEvent): void {
  for (const { target, params } of matches) {
    target?.push(key, params === NO_PARAMS ? event : { ...event, params });
  }
}

function sharedHandler(group: string, interests: Interest[], queue: HandlerQueue): SharedHandler {
  const take: SharedHandler['take'] = (message, permit) => {
    const { db, type, key, fields } = message;
    const params = matchEvent(interests, message);
    if (params) queue.push(key, { ...keyEvent(db, type, key, fields), params }, permit);
  };
  return { group, interests, take };
}
