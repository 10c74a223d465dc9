import { Inject, Injectable } from '@nestjs/common';
import { inFreshContext } from '../core/context.js';
import type { DurableHandler } from '../core/durable.js';
import { KeyspaceError } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import { Lifetime } from '../core/lifetime.js';
import { MemoryBudget } from '../core/memory-budget.js';
import {
  type Engine,
  type EngineContext,
  ENGINE_FACTORY,
  type EngineFactory,
} from '../engine/engine.js';
import type { ResolvedOptions } from '../engine/options.js';
import { connectionOf } from '../handlers/decorators.js';
import { Discovery, type FoundMethod } from '../handlers/discovery.js';
import { Dispatcher } from '../handlers/dispatcher.js';
import { type Handlers, resolveHandlers, runningHandlers } from '../handlers/handlers.js';
import { adoptNestEvents, emitterInterests, listenerInterest } from '../handlers/interests.js';
import { Invoker } from '../handlers/invoker.js';
import { describeMappings } from '../handlers/mappings.js';
import { Queues } from '../handlers/queues.js';
import { Registrations } from '../handlers/registrations.js';
import { resolveConnection } from '../redis/connection-source.js';
import { AppReporter } from './app-reporter.js';
import { StatusMonitor } from './status-monitor.js';
import { Telemetry } from './telemetry.js';
import { RESOLVED_OPTIONS } from './tokens.js';

/** Joins one connection's handlers to its engine at boot, and drains them at shutdown. */
@Injectable()
export class ConnectionLifecycle {
  readonly name: string | undefined;
  readonly reporter: AppReporter;
  readonly registrations: Registrations;
  readonly dispatcher: Dispatcher;
  readonly monitor: StatusMonitor;
  private readonly db: number;
  private readonly invoker: Invoker;
  private readonly budget: MemoryBudget;
  private readonly queues: Queues;
  private readonly life = new Lifetime();
  private declared: { registered: number; handlers: DurableHandler[] } | undefined;
  private opened: Engine | undefined;
  private telemetry: Telemetry | undefined;
  private stopping: Promise<void> | undefined;

  constructor(
    @Inject(RESOLVED_OPTIONS) private readonly options: ResolvedOptions,
    @Inject(ENGINE_FACTORY) private readonly createEngine: EngineFactory,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {
    this.name = options.name;
    this.db = resolveConnection(options.connection).db;
    this.registrations = new Registrations(this.name);
    this.invoker = new Invoker(options.around);
    this.reporter = new AppReporter(this.name, this.invoker);
    this.budget = new MemoryBudget(options.memoryBudgetBytes);
    this.queues = new Queues(this.reporter, this.budget);
    this.dispatcher = new Dispatcher(
      this.db,
      this.queues,
      this.invoker,
      this.reporter.nestEvents,
      this.reporter,
    );
    this.monitor = new StatusMonitor(this.reporter, this.queues);
    this.reporter.gaps.subscribe((gap) => this.dispatcher.gap(gap));
  }

  /** Made on first use, so that an app which is compiled but never started opens no socket. */
  get engine(): Engine {
    if (this.life.ended) throw new KeyspaceError('UNAVAILABLE', 'The module has shut down');
    // Its sockets and timers outlive the caller, and must not hold on to the caller's context.
    return (this.opened ??= inFreshContext(() => this.createEngine(this.engineContext())));
  }

  async start(): Promise<void> {
    if (this.stopping) return;
    const { workers } = this.options;
    const { handlers, listeners } = this.discover();
    const interests = workers ? this.route(runningHandlers(handlers, workers), listeners) : [];
    const durable = await this.instrument(handlers.durable);
    if (this.stopping) return;
    const { engine } = this;
    await inFreshContext(() => engine.start(interests, durable));
    if (!this.stopping) this.monitor.follow(engine);
  }

  /** The caller's span, to be kept with a deadline as `KeyWrite.trace`; empty for none. */
  traceContext(): string {
    return this.telemetry?.traceContext() ?? '';
  }

  /** Takes in no more events, and lets the handlers finish. Writes still work. */
  stop(): Promise<void> {
    return (this.stopping ??= this.drain());
  }

  async close(): Promise<void> {
    await this.stop();
    const closing = this.life.ended ? undefined : this.opened?.close();
    this.life.end();
    await closing;
  }

  private engineContext(): EngineContext {
    const { options, reporter, dispatcher, budget, db } = this;
    return {
      options,
      reporter,
      budget,
      db,
      dispatch: dispatcher,
      durableHandlers: () => this.durableHandlers(),
      onFailure: (listener) => void reporter.failures.subscribe(listener),
    };
  }

  private durableHandlers(): DurableHandler[] {
    const registered = this.registrations.count;
    if (this.declared?.registered !== registered) {
      this.declared = { registered, handlers: resolveHandlers(this.methods(), this.db).durable };
    }
    return this.declared.handlers;
  }

  /** The app's methods, each with only the decorators that pick this connection. */
  private methods(): FoundMethod[] {
    const found = this.discovery.methods().map((method) => ({
      ...method,
      declarations: method.declarations.filter((one) => connectionOf(one) === this.name),
    }));
    return [...found, ...this.registrations.methods];
  }

  private discover(): { handlers: Handlers; listeners: Interest[] } {
    const { db } = this;
    const { nestEvents } = this.reporter;
    const emitter = this.discovery.appEmitter();
    const methods = this.methods().map((method) =>
      emitter && method.isSeenByNest ? method : adoptNestEvents(method, nestEvents.prefix),
    );
    const handlers = resolveHandlers(methods, db);
    const listeners = emitter ? emitterInterests(methods, emitter, nestEvents.prefix, db) : [];
    if (this.dispatcher.isObserved) listeners.push(listenerInterest('events$', db));
    if (emitter) nestEvents.connect(emitter);
    return { handlers, listeners };
  }

  private route(handlers: Handlers, listeners: Interest[]): Interest[] {
    for (const line of describeMappings(handlers, listeners)) this.reporter.log(line);
    return this.dispatcher.start(handlers, listeners);
  }

  private async instrument(handlers: Handlers['durable']): Promise<DurableHandler[]> {
    const { reporter } = this;
    const telemetry = (this.telemetry = await Telemetry.load(reporter.label));
    const metrics = telemetry?.measure({
      status: () => this.monitor.status(),
      groups: handlers.map(({ group }) => group),
      stats: (group, timeoutMs) =>
        this.life.within(timeoutMs, this.engine.groups.stats(group)).catch(() => undefined),
    });
    if (metrics) {
      reporter.measureLateness(metrics.lateness);
      this.life.onEnd(metrics.stop);
    }
    return handlers.map((handler) => {
      const invoked = this.invoker.durable(handler, (inner) => telemetry?.trace(inner) ?? inner);
      const call: DurableHandler['call'] = (event) => {
        reporter.count('deliveries');
        return invoked.call(event);
      };
      return { ...invoked, call };
    });
  }

  private async drain(): Promise<void> {
    const { reporter, dispatcher } = this;
    const { shutdownTimeoutMs } = this.options;
    this.monitor.stop();
    reporter.nestEvents.stopConsuming();
    const drained = Promise.resolve(this.opened?.stop())
      .then(() => dispatcher.idle())
      .then(() => true);
    if (!(await this.life.within(shutdownTimeoutMs, drained))) {
      const dropped = this.queues.abandon();
      const cause = 'Handlers still run, or Redis has not heard that they ended,';
      reporter.warn(
        `${cause} after ${shutdownTimeoutMs} ms; ${dropped} waiting events are dropped`,
      );
    }
    this.invoker.abandon();
    await this.opened?.abandon();
    dispatcher.complete();
    reporter.flush();
  }
}
