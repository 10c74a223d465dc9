import { isTransient, KeyspaceError, stackOf } from '../core/errors.js';
import type { KeyspaceState, KeyspaceStatus } from '../core/status.js';
import type { Queues } from '../handlers/queues.js';
import { type AppReporter, STATUS_EVENT } from './app-reporter.js';
import type { EngineStatus } from '../engine/engine.js';

const OVERFLOW = new KeyspaceError(
  'REFUSED',
  'Handlers are too slow, and waiting events are dropped',
);

/** Puts the status together, and tells of its changes: an outage's start and end, not each retry. */
export class StatusMonitor {
  /** Set while the engine runs. */
  source: (() => EngineStatus) | undefined;
  private last: { state: KeyspaceState; signature: string } | undefined;

  constructor(
    private readonly reporter: AppReporter,
    private readonly queues: Queues,
  ) {}

  status(): KeyspaceStatus {
    return this.publicForm(this.read());
  }

  check(): void {
    if (!this.source && !this.last) return;
    const current = this.read();
    const { state, problems } = current;
    const lasting = problems.filter((problem) => !isTransient(problem));
    const signature = JSON.stringify([state, lasting.map(({ message }) => message)]);
    const previous = this.last;
    if (signature === previous?.signature) return;
    this.last = { state, signature };
    const status = this.publicForm(current);
    const { logger, publisher } = this.reporter;
    if (state === 'up' && previous) logger.log('Up again');
    else if (state !== 'up' && this.source) {
      logger.warn(`${state === 'down' ? 'Down' : 'Degraded'}: ${status.problems.join('; ')}`);
    }
    for (const { message, cause } of lasting) if (cause) logger.error(message, stackOf(cause));
    publisher.emit(STATUS_EVENT, status);
  }

  private read(): EngineStatus {
    const status = this.source?.() ?? notRunning();
    if (!this.queues.isOverflowing) return status;
    const state = status.state === 'up' ? 'degraded' : status.state;
    return { ...status, state, problems: [...status.problems, OVERFLOW] };
  }

  private publicForm(status: EngineStatus): KeyspaceStatus {
    return {
      ...status,
      problems: status.problems.map(({ message }) => message),
      queues: [...this.queues.status(), ...status.queues],
      counters: {
        ...this.reporter.counters,
        dropped: this.reporter.counters.dropped + this.queues.dropped,
      },
    };
  }
}

function notRunning(): EngineStatus {
  return {
    state: 'down',
    problems: [new KeyspaceError('UNAVAILABLE', 'The module has not started, or has stopped')],
    nodes: [],
    queues: [],
    deadlines: 0,
    scanning: false,
    unattendedGroups: [],
  };
}
