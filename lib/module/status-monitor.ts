import { isTransient, KeyspaceError, stackOf } from '../core/errors.js';
import type { KeyspaceState, KeyspaceStatus } from '../core/status.js';
import type { Queues } from '../handlers/queues.js';
import { STATUS_EVENT } from '../handlers/nest-events.js';
import type { AppReporter } from './app-reporter.js';
import type { Engine, EngineStatus } from '../engine/engine.js';

const OVERFLOW = new KeyspaceError(
  'REFUSED',
  'Handlers are too slow, and waiting events are dropped',
);

/** Puts the status together, and tells of its changes: an outage's start and end, not each retry. */
export class StatusMonitor {
  /** Set while the engine runs. */
  private engine: Engine | undefined;
  private last: { state: KeyspaceState; signature: string } | undefined;

  constructor(
    private readonly reporter: AppReporter,
    private readonly queues: Queues,
  ) {
    reporter.changes.subscribe(() => this.check());
  }

  follow(engine: Engine): void {
    this.engine = engine;
    this.check();
  }

  stop(): void {
    this.engine = undefined;
    this.check();
  }

  status(): KeyspaceStatus {
    return this.publicForm(this.read());
  }

  private check(): void {
    if (!this.engine && !this.last) return;
    const current = this.read();
    const { state, problems } = current;
    const lasting = problems.filter((problem) => !isTransient(problem));
    const signature = JSON.stringify([state, lasting.map(({ message }) => message)]);
    const previous = this.last;
    if (signature === previous?.signature) return;
    this.last = { state, signature };
    const status = this.publicForm(current);
    const { reporter } = this;
    if (state === 'up' && previous) reporter.log('Up again');
    else if (state !== 'up' && this.engine) {
      reporter.warn(`${state === 'down' ? 'Down' : 'Degraded'}: ${status.problems.join('; ')}`);
    }
    for (const { message, cause } of lasting) if (cause) reporter.error(message, stackOf(cause));
    reporter.nestEvents.emit(STATUS_EVENT, status);
  }

  private read(): EngineStatus {
    const status = this.engine?.status() ?? notRunning();
    if (!this.queues.isOverflowing) return status;
    const state = status.state === 'up' ? 'degraded' : status.state;
    return { ...status, state, problems: [...status.problems, OVERFLOW] };
  }

  private publicForm(status: EngineStatus): KeyspaceStatus {
    return {
      ...this.reporter.label,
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
