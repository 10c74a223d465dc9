import { EventEmitter } from 'node:events';
import { isTransient, KeyspaceError, stackOf } from './errors.js';
import type { HandlerFailure, KeyspaceGap } from './events.js';
import { Gaps } from './gaps.js';
import type { KeyspaceCounters, KeyspaceState, NodeStatus } from './keyspace-status.js';
import { Lifetime } from './lifetime.js';

/**
 * What a problem means.
 * - `down`: its node, or else the whole module, does not work. A boot waits for it.
 * - `blocking`: the rest works, but a boot waits for it.
 * - `degraded`: the rest works.
 */
type Impact = 'down' | 'blocking' | 'degraded';

/** Replaces all that its part of the module has reported before. Text counts as a lasting problem. */
export type SetProblems = (...problems: (KeyspaceError | string | undefined)[]) => void;

/** What is known of a primary, besides its problems. */
export type NodeFacts = Omit<NodeStatus, 'state'>;

interface Source {
  impact: Impact;
  node: NodeFacts | undefined;
  problems: KeyspaceError[];
}

interface StatusEvents {
  log: [level: 'log' | 'warn' | 'error', message: string, stack?: string];
  gap: [KeyspaceGap];
  failure: [failure: HandlerFailure, group?: string];
  /** The state or a lasting problem has changed. */
  change: [];
}

/**
 * How one connection is doing. Each part of the module reports here, and only this decides the
 * state. It logs an outage's start and end, and not each retry.
 */
export class Status extends EventEmitter<StatusEvents> {
  readonly counters: KeyspaceCounters = {
    events: 0,
    deliveries: 0,
    errors: 0,
    gaps: 0,
    dropped: 0,
    malformed: 0,
  };
  readonly gaps = new Gaps((gap) => this.reportGap(gap));
  /** Takes how long after its deadline a key was found expired or handed to a group, if anybody asks. */
  lateness: ((ms: number, group?: string) => void) | undefined;
  private phase: 'booting' | 'running' | 'stopped' = 'booting';
  private readonly sources = new Set<Source>();
  private readonly nodeFacts = new Set<NodeFacts>();
  private untilNextUpdate = new Lifetime();
  private readonly warned = new Set<string>();
  private announced: string | undefined;

  get isRunning(): boolean {
    return this.phase === 'running';
  }

  get state(): KeyspaceState {
    const { active, nodes } = this;
    const isDown =
      !this.isRunning ||
      active.some(({ impact, node }) => impact === 'down' && !node) ||
      nodes.every(({ state }) => state === 'down');
    return isDown ? 'down' : active.length > 0 ? 'degraded' : 'up';
  }

  get problems(): string[] {
    if (!this.isRunning) return ['The module has not started, or has stopped'];
    return [...new Set(problemsOf(this.active).map(({ message }) => message))];
  }

  get nodes(): NodeStatus[] {
    const { active } = this;
    return Array.from(this.isRunning ? this.nodeFacts : [], (facts) => {
      const own = active.find(({ node }) => node === facts);
      return { ...facts, state: !own ? 'up' : own.impact === 'down' ? 'down' : 'degraded' };
    });
  }

  /** The problems that a boot waits for. */
  get blockers(): KeyspaceError[] {
    return problemsOf(this.active.filter(({ impact }) => impact !== 'degraded'));
  }

  /** Lists a primary for as long as it lives. Its owner keeps the facts up to date. */
  addNode(facts: NodeFacts, life: Lifetime): void {
    this.nodeFacts.add(facts);
    life.onEnd(() => this.nodeFacts.delete(facts));
  }

  /** Gives a part of the module its own place for problems, which is cleared when `life` ends. */
  source(impact: Impact, life?: Lifetime, node?: NodeFacts): SetProblems {
    const source: Source = { impact, node, problems: [] };
    this.sources.add(source);
    life?.onEnd(() => {
      this.sources.delete(source);
      this.update();
    });
    return (...problems) => {
      const hadNone = source.problems.length === 0;
      source.problems = problems.flatMap((problem) =>
        typeof problem === 'string' ? new KeyspaceError('REFUSED', problem) : (problem ?? []),
      );
      if (!hadNone || source.problems.length > 0) this.update();
    };
  }

  /** Resolves when a problem has come or gone, at the end of `life`, or after that time. */
  async nextUpdate(life: Lifetime, ms: number): Promise<void> {
    await life.within(ms, this.untilNextUpdate.whenEnded());
  }

  enter(phase: 'running' | 'stopped'): void {
    this.phase = phase;
    this.update();
  }

  reportGap(gap: KeyspaceGap): void {
    if (this.phase === 'stopped') return;
    this.counters.gaps++;
    if (gap.reason === 'flush') this.warn('A database was flushed, which sends no events');
    this.emit('gap', gap);
  }

  fail(failure: HandlerFailure, group?: string): void {
    this.counters.errors++;
    this.emit('failure', failure, group);
  }

  log(message: string): void {
    this.emit('log', 'log', message);
  }

  warn(message: string): void {
    this.emit('log', 'warn', message);
  }

  warnOnce(message: string): void {
    if (!this.warned.has(message)) this.warn(message);
    this.warned.add(message);
  }

  /** Of a node's problems only the first counts, since the others follow from it. */
  private get active(): Source[] {
    const all = [...this.sources].filter(({ problems }) => problems.length > 0);
    const isFirst = (source: Source) => all.find(({ node }) => node === source.node) === source;
    return all.filter((source) => !source.node || isFirst(source));
  }

  private update(): void {
    this.untilNextUpdate.end();
    this.untilNextUpdate = new Lifetime();
    const isFirst = this.announced === undefined;
    if (isFirst && !this.isRunning) return;
    const { state } = this;
    const lasting = problemsOf(this.isRunning ? this.active : []).filter((p) => !isTransient(p));
    const signature = JSON.stringify([state, [...new Set(lasting.map(({ message }) => message))]]);
    if (signature === this.announced) return;
    this.announced = signature;
    if (state === 'up' && !isFirst) this.log('Up again');
    else if (state !== 'up' && this.isRunning) {
      this.warn(`${state === 'down' ? 'Down' : 'Degraded'}: ${this.problems.join('; ')}`);
    }
    for (const { message, cause } of lasting) {
      if (cause) this.emit('log', 'error', message, stackOf(cause));
    }
    this.emit('change');
  }
}

function problemsOf(sources: Source[]): KeyspaceError[] {
  return sources.flatMap(({ problems }) => problems);
}
