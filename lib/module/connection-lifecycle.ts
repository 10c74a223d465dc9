import { Inject, Injectable, Logger } from '@nestjs/common';
import { detach, inFreshContext } from '../core/context.js';
import type { DurableHandler } from '../core/durable.js';
import { KeyspaceError } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import type { KeyspaceStatus, QueueStatus } from '../core/keyspace-status.js';
import { Lifetime } from '../core/lifetime.js';
import { MemoryBudget } from '../core/memory-budget.js';
import { Status } from '../core/status.js';
import {
  type Engine,
  ENGINE_FACTORY,
  type EngineContext,
  type EngineFactory,
  type EngineWork,
} from '../engine/engine.js';
import type { ResolvedOptions } from '../engine/options.js';
import { connectionOf } from '../handlers/decorators.js';
import { Discovery, type FoundMethod } from '../handlers/discovery.js';
import { Dispatcher } from '../handlers/dispatcher.js';
import type { HandlerQueue } from '../handlers/handler-queue.js';
import { type Handlers, resolveHandlers, runningHandlers } from '../handlers/handlers.js';
import { emitterInterests, listenerInterest } from '../handlers/interests.js';
import { Invoker } from '../handlers/invoker.js';
import { describeMappings } from '../handlers/mappings.js';
import { ERROR_EVENT, NestEvents, STATUS_EVENT } from '../handlers/nest-events.js';
import { Queues } from '../handlers/queues.js';
import { Registrations } from '../handlers/registrations.js';
import { FailureLog } from './failure-log.js';
import { Telemetry } from './telemetry.js';
import { RESOLVED_OPTIONS } from './tokens.js';

const NO_WORK: EngineWork = { queues: [], deadlines: 0, scanning: false, unattendedGroups: [] };

/** Joins one connection's handlers to its engine at boot, and drains them at shutdown. */
@Injectable()
export class ConnectionLifecycle {
  readonly name: string | undefined;
  readonly status = new Status();
  readonly nestEvents: NestEvents;
  readonly registrations: Registrations;
  readonly dispatcher: Dispatcher;
  /** What status and error events, metrics and spans carry to name the connection. */
  private readonly label: { connection?: string };
  private readonly db: number;
  private readonly budget: MemoryBudget;
  private readonly queues: Queues;
  private readonly failureLog = new FailureLog((...line) =>
    this.status.emit('log', 'error', ...line),
  );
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
    const { name } = options;
    const invoker = new Invoker(options.around);
    this.name = name;
    this.label = name ? { connection: name } : {};
    this.db = options.source.db;
    this.registrations = new Registrations(name);
    this.budget = new MemoryBudget(options.memoryBudgetBytes);
    this.nestEvents = new NestEvents(name, invoker, this.status);
    this.queues = new Queues(this.status, invoker, this.budget);
    this.dispatcher = new Dispatcher(this.db, this.queues, this.nestEvents, this.status);
    this.reportToApp();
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
    const methods = this.methods();
    const handlers = resolveHandlers(methods, this.db);
    const listeners = this.findListeners(methods);
    if (workers) this.route(runningHandlers(handlers, workers), listeners);
    const durable = await this.instrument(handlers.durable);
    // An app may boot inside a request, whose context its sockets would pass on to every handler.
    await new Promise((resolve) => detach(() => resolve(this.startEngine(durable))));
  }

  snapshot(): KeyspaceStatus {
    const { state, problems, nodes, counters, isRunning } = this.status;
    const work = isRunning ? this.engine.work() : NO_WORK;
    const queues = [...this.queues.all.map((queue) => queue.status()), ...work.queues];
    return { ...this.label, state, problems, nodes, ...work, queues, counters: { ...counters } };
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

  private reportToApp(): void {
    const { status, nestEvents, name } = this;
    const logger = new Logger(`KeyspaceNotifications${name ? `:${name}` : ''}`);
    // An app's logger may add the current request's id to a line, and no line here is a request's.
    status.on('log', (level, ...line) => inFreshContext(() => logger[level](...line)));
    status.on('change', () => nestEvents.emit(STATUS_EVENT, this.snapshot()));
    status.on('failure', (failure, group) => {
      this.failureLog.add(failure, group);
      if (failure.handler !== ERROR_EVENT)
        nestEvents.emit(ERROR_EVENT, { ...failure, ...this.label });
    });
  }

  private engineContext(): EngineContext {
    const { options, status, dispatcher: dispatch, budget } = this;
    return { options, status, dispatch, budget, durableHandlers: () => this.durableHandlers() };
  }

  private async startEngine(durable: DurableHandler[]): Promise<void> {
    if (!this.stopping) await this.engine.start(durable);
    if (!this.stopping) this.status.enter('running');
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

  private findListeners(methods: FoundMethod[]): Interest[] {
    const { db, nestEvents } = this;
    const emitter = this.discovery.appEmitter();
    const listeners = emitter ? emitterInterests(methods, emitter, nestEvents.prefix, db) : [];
    if (this.dispatcher.isObserved) listeners.push(listenerInterest('events$', db));
    if (emitter) nestEvents.connect(emitter);
    return listeners;
  }

  private route(handlers: Handlers, listeners: Interest[]): void {
    for (const line of describeMappings(handlers, listeners)) this.status.log(line);
    this.dispatcher.start(handlers, listeners);
  }

  private async instrument(handlers: Handlers['durable']): Promise<DurableHandler[]> {
    const telemetry = (this.telemetry = await Telemetry.load(this.label));
    const metrics = telemetry?.measure({
      status: () => this.snapshot(),
      groups: handlers.map(({ group }) => group),
      stats: (group, timeoutMs) =>
        this.life.within(timeoutMs, this.engine.groups.stats(group)).catch(() => undefined),
    });
    if (metrics) {
      this.status.lateness = metrics.lateness;
      this.life.onEnd(metrics.stop);
    }
    const trace = (handler: DurableHandler) => telemetry?.trace(handler) ?? handler;
    return handlers.map((handler) => this.queues.invoker.durable(handler, trace));
  }

  private async drain(): Promise<void> {
    const { status, dispatcher, queues, opened } = this;
    const { shutdownTimeoutMs } = this.options;
    status.enter('stopped');
    this.nestEvents.stopConsuming();
    const drained = Promise.resolve(opened?.stop())
      .then(() => dispatcher.idle())
      .then(() => true);
    if (!(await this.life.within(shutdownTimeoutMs, drained))) {
      const unfinished = describeUnfinished(queues.all, opened?.work().queues ?? []);
      status.warn(`The shutdown stops waiting after ${shutdownTimeoutMs} ms. ${unfinished}`);
    }
    queues.abandon();
    queues.invoker.abandon();
    await opened?.abandon();
    dispatcher.complete();
    this.failureLog.flush();
  }
}

/** Names each handler that a shutdown gives up on, and what becomes of its work. */
function describeUnfinished(queues: HandlerQueue[], durable: QueueStatus[]): string {
  const describe = ({ handler, running, waiting }: QueueStatus, fate: string) =>
    running + waiting > 0
      ? `${handler} has ${running} running and ${waiting} waiting, ${fate}`
      : [];
  const fateOf = ({ handler }: HandlerQueue) =>
    handler.group ? 'which another instance redoes if it has heard them' : 'which are dropped';
  const handlers = [
    ...queues.flatMap((queue) => describe(queue.status(), fateOf(queue))),
    ...durable.flatMap((queue) => describe(queue, 'which are given back with no attempt spent')),
  ];
  return handlers.join('; ') || 'A listener still runs, or Redis has not heard that calls ended';
}
