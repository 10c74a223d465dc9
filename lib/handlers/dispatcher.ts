import { type Observable, Subject } from 'rxjs';
import { type Bytes, toBytes } from '../core/bytes.js';
import type { Dispatch } from '../core/dispatch.js';
import { EVENT_TYPES, isEventType } from '../core/event-types.js';
import { type KeyEvent, keyEvent, type KeyspaceGap } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import type { Message } from '../core/messages.js';
import type { Turn } from '../core/turn.js';
import type { HandlerQueue } from './handler-queue.js';
import type { Handlers } from './handlers.js';
import type { Invoker } from './invoker.js';
import type { NestEvents } from './nest-events.js';
import type { Queues } from './queues.js';
import { Router } from './router.js';

/** Hands one connection's events and gaps to its plain handlers, Nest listeners and observers. */
export class Dispatcher implements Dispatch {
  readonly events$: Observable<KeyEvent>;
  private readonly stream = new Subject<KeyEvent>();
  private readonly router = new Router();
  private readonly gapQueues: HandlerQueue<KeyspaceGap>[] = [];

  constructor(
    private readonly db: number,
    private readonly queues: Queues,
    private readonly invoker: Invoker,
    private readonly nestEvents: NestEvents,
    private readonly counters: { count(counter: 'events' | 'malformed'): void },
  ) {
    this.events$ = invoker.observable(this.stream);
  }

  get isObserved(): boolean {
    return this.stream.observed;
  }

  get isIdle(): boolean {
    return this.queues.isIdle && this.nestEvents.isIdle;
  }

  /** Makes the queues and routes, and returns all that the server must send for them. */
  start({ plain, gap }: Handlers, listeners: readonly Interest[]): Interest[] {
    const { queues, invoker, router } = this;
    for (const handler of plain) {
      const queue = queues.create<KeyEvent>({ ...handler, call: invoker.handler(handler) });
      for (const interest of handler.interests) router.add(interest, queue);
    }
    for (const interest of listeners) router.add(interest);
    for (const method of gap) {
      this.gapQueues.push(
        queues.create<KeyspaceGap>({ ...method, concurrency: 1, call: invoker.handler(method) }),
      );
    }
    const interests = plain.flatMap(({ interests }) => interests);
    const types = interests.flatMap((one) => [
      ...one.named,
      ...EVENT_TYPES.filter((t) => one.takes(t)),
    ]);
    this.nestEvents.consume(new Set(types), (type, payload) => this.emitted(type, payload));
    return [...interests, ...listeners];
  }

  event(db: number, type: string, key: Bytes, fields?: string[], skipsShared = false): void {
    const matches = this.router.find(db, type, key);
    if (matches.length === 0) {
      if (!isEventType(type)) this.counters.count('malformed');
      return;
    }
    this.counters.count('events');
    const event = keyEvent(db, type, key, fields);
    this.router.deliver(matches, key, event, skipsShared);
    this.nestEvents.emitKeyEvent(type, event);
    if (this.stream.observed) this.stream.next(event);
  }

  sharedEvent(group: string, message: Message, turn: Turn): void {
    this.router.deliverShared(group, message, turn);
  }

  gap(gap: KeyspaceGap): void {
    for (const queue of this.gapQueues) queue.push('', gap);
  }

  async idle(): Promise<void> {
    await this.queues.idle();
    await this.nestEvents.idle();
  }

  /** Ends `events$`. */
  complete(): void {
    this.stream.complete();
  }

  /** The app has emitted a key's event itself, perhaps with no more than `{ key }`. */
  private emitted(type: string, payload: unknown): void {
    const given = payload as Partial<KeyEvent> | undefined;
    const source = given?.keyBuffer ?? given?.key;
    if (typeof source !== 'string' && !Buffer.isBuffer(source)) return;
    const [db, key] = [given?.db ?? this.db, toBytes(source)];
    const event = { ...given, ...keyEvent(db, type, key) };
    this.router.deliver(this.router.find(db, type, key), key, event);
  }
}
