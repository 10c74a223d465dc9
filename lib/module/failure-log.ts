import { messageOf, show, stackOf } from '../core/errors.js';
import type { DurableEvent, HandlerFailure } from '../core/events.js';

const PERIOD_MS = 10_000;
const LINES_PER_PERIOD = 10;

interface Period {
  failures: number;
  /** How many of the failures that were left out had no further attempt. */
  final: number;
  last: [failure: HandlerFailure, group?: string];
  timer: NodeJS.Timeout;
}

/** Logs a handler's first few failures in each period, and sums up the rest at the period's end. */
export class FailureLog {
  private readonly periods = new Map<string, Period>();

  constructor(private readonly write: (message: string, stack: string | undefined) => void) {}

  add(failure: HandlerFailure, group?: string): void {
    const { handler, error, isFinal } = failure;
    const period = this.periods.get(handler) ?? this.begin(failure);
    period.last = [failure, group];
    if (++period.failures <= LINES_PER_PERIOD) {
      this.write(`${handler} failed${details(failure, group)}`, stackOf(error));
    } else if (isFinal) {
      period.final++;
    }
  }

  /** Ends all periods now, so that shutdown loses no count. */
  flush(): void {
    for (const handler of this.periods.keys()) this.end(handler);
  }

  private begin(first: HandlerFailure): Period {
    const timer = setTimeout(() => this.end(first.handler), PERIOD_MS).unref();
    const period: Period = { failures: 0, final: 0, last: [first], timer };
    this.periods.set(first.handler, period);
    return period;
  }

  private end(handler: string): void {
    const { failures, final, last, timer } = this.periods.get(handler)!;
    this.periods.delete(handler);
    clearTimeout(timer);
    const count = failures - LINES_PER_PERIOD;
    if (count <= 0) return;
    const times = `${count} more ${count === 1 ? 'time' : 'times'} within ${PERIOD_MS / 1000} s`;
    const summary = `${handler} failed ${times} (${final} with no retry to follow)`;
    this.write(`${summary}, last${details(...last)}`, stackOf(last[0].error));
  }
}

function details({ event, error }: HandlerFailure, group?: string): string {
  const { key, id, attempt } = (event ?? {}) as Partial<DurableEvent>;
  const facts = [
    group && `group ${group}`,
    group && id && `id ${id}`,
    attempt && `attempt ${attempt}`,
  ];
  const subject = key === undefined ? '' : ` on ${show(key)}`;
  return `${[subject, ...facts.filter(Boolean)].join(', ')}: ${show(messageOf(error))}`;
}
