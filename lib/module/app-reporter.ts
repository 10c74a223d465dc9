import { Logger } from '@nestjs/common';
import type { Bytes } from '../core/bytes.js';
import { messageOf, show, stackOf } from '../core/errors.js';
import { isEventType } from '../core/event-types.js';
import type { HandlerFailure, KeyEvent, KeyspaceGap } from '../core/events.js';
import type { Message } from '../core/messages.js';
import type { Reporter } from '../core/reporter.js';
import type { KeyspaceCounters } from '../core/status.js';
import type { Turn } from '../core/turn.js';
import type { HandlerQueue } from '../handlers/handler-queue.js';
import type { Invoker } from '../handlers/invoker.js';
import { Publisher } from '../handlers/publisher.js';

const ERROR_EVENT = 'keyspace-notifications.error';
export const STATUS_EVENT = 'keyspace-notifications.status';

/** Turns what the engine reports into Nest events, log lines and counts. */
export class AppReporter implements Reporter {
  readonly logger = new Logger('KeyspaceNotifications');
  readonly publisher: Publisher;
  readonly counters: KeyspaceCounters = {
    events: 0,
    deliveries: 0,
    errors: 0,
    gaps: 0,
    dropped: 0,
    malformed: 0,
  };
  gapQueues: HandlerQueue<KeyspaceGap>[] = [];
  lateness: Reporter['lateness'];
  private readonly warned = new Set<string>();

  constructor(
    db: number,
    invoker: Invoker,
    readonly changed: () => void,
  ) {
    this.publisher = new Publisher(db, invoker, (failure) => this.failure(failure));
  }

  event(db: number, type: string, key: Bytes, fields?: string[], skipsShared = false): void {
    if (this.publisher.publish(db, type, key, fields, skipsShared)) this.counters.events++;
    else if (!isEventType(type)) this.malformed();
  }

  sharedEvent(group: string, message: Message, turn: Turn): void {
    this.publisher.router.deliverShared(group, message, turn);
  }

  gap(gap: KeyspaceGap): void {
    this.counters.gaps++;
    if (gap.reason === 'flush') this.logger.warn('A database was flushed, which sends no events');
    for (const queue of this.gapQueues) queue.push('', gap);
  }

  failure(failure: HandlerFailure): void {
    const { handler, error } = failure;
    const { key, attempt } = (failure.event ?? {}) as Partial<KeyEvent> & { attempt?: number };
    const subject =
      (key === undefined ? '' : ` on ${show(key)}`) + (attempt ? `, attempt ${attempt}` : '');
    this.counters.errors++;
    this.logger.error(`${handler} failed${subject}: ${show(messageOf(error))}`, stackOf(error));
    if (handler !== ERROR_EVENT) this.publisher.emit(ERROR_EVENT, failure);
  }

  malformed(): void {
    this.counters.malformed++;
  }

  dropped(count: number): void {
    this.counters.dropped += count;
  }

  log(message: string): void {
    this.logger.log(message);
  }

  warnOnce(message: string): void {
    if (!this.warned.has(message)) this.logger.warn(message);
    this.warned.add(message);
  }
}
