import { Logger } from '@nestjs/common';
import { Subject } from 'rxjs';
import { inFreshContext } from '../core/context.js';
import type { HandlerFailure, KeyspaceGap } from '../core/events.js';
import type { Reporter } from '../core/reporter.js';
import type { KeyspaceCounters } from '../core/status.js';
import type { Invoker } from '../handlers/invoker.js';
import { ERROR_EVENT, eventPrefix, NestEvents } from '../handlers/nest-events.js';
import { FailureLog } from './failure-log.js';

/** Turns what one connection reports into Nest events, log lines and counts. */
export class AppReporter implements Reporter {
  readonly nestEvents: NestEvents;
  readonly gaps = new Subject<KeyspaceGap>();
  readonly failures = new Subject<HandlerFailure>();
  readonly changes = new Subject<void>();
  /** What error and status events carry to name the connection. */
  readonly label: { connection?: string };
  readonly counters: KeyspaceCounters = {
    events: 0,
    deliveries: 0,
    errors: 0,
    gaps: 0,
    dropped: 0,
    malformed: 0,
  };
  lateness: Reporter['lateness'];
  private readonly logger: Logger;
  private readonly failureLog = new FailureLog((...line) => this.error(...line));
  private readonly warned = new Set<string>();

  constructor(connection: string | undefined, invoker: Invoker) {
    this.label = connection ? { connection } : {};
    this.logger = new Logger(`KeyspaceNotifications${connection ? `:${connection}` : ''}`);
    this.nestEvents = new NestEvents(eventPrefix(connection), invoker, this);
  }

  /** Until this is called, nobody spends time on working lateness out. */
  measureLateness(record: Reporter['lateness']): void {
    this.lateness = record;
  }

  count(counter: 'events' | 'deliveries' | 'malformed'): void {
    this.counters[counter]++;
  }

  gap(gap: KeyspaceGap): void {
    this.counters.gaps++;
    if (gap.reason === 'flush') this.warn('A database was flushed, which sends no events');
    this.gaps.next(gap);
  }

  failure(failure: HandlerFailure): void {
    this.counters.errors++;
    this.failureLog.add(failure);
    const labelled = { ...failure, ...this.label };
    this.failures.next(labelled);
    if (failure.handler !== ERROR_EVENT) this.nestEvents.emit(ERROR_EVENT, labelled);
  }

  malformed(): void {
    this.count('malformed');
  }

  dropped(count: number): void {
    this.counters.dropped += count;
  }

  changed(): void {
    this.changes.next();
  }

  log(message: string): void {
    this.write('log', message);
  }

  warn(message: string): void {
    this.write('warn', message);
  }

  error(message: string, stack: string | undefined): void {
    this.write('error', message, stack);
  }

  warnOnce(message: string): void {
    if (!this.warned.has(message)) this.warn(message);
    this.warned.add(message);
  }

  /** Logs the sums of the failures that have not been logged yet. */
  flush(): void {
    this.failureLog.flush();
  }

  /** An app's logger may add the current request's id to a line, and no line here is a request's. */
  private write(level: 'log' | 'warn' | 'error', message: string, ...stack: unknown[]): void {
    inFreshContext(() => this.logger[level](message, ...stack));
  }
}
