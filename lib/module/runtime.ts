import {
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  Optional,
} from '@nestjs/common';
import type { DurableHandler } from '../core/durable.js';
import { KeyspaceError } from '../core/errors.js';
import type { KeyEvent, KeyspaceGap } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import { MemoryBudget } from '../core/memory-budget.js';
import { Queues } from '../handlers/queues.js';
import { resolveConnection } from '../redis/connection-source.js';
import { Lifetime } from '../core/lifetime.js';
import { AppReporter } from './app-reporter.js';
import {
  type Engine,
  ENGINE_FACTORY,
  type EngineFactory,
  MODULE_OPTIONS,
} from '../engine/engine.js';
import { Discovery } from '../handlers/discovery.js';
import { type Handlers, resolveHandlers } from '../handlers/handlers.js';
import { adoptNestEvents, emitterInterests, listenerInterest } from '../handlers/interests.js';
import { Invoker } from '../handlers/invoker.js';
import { describeMappings } from '../handlers/mappings.js';
import { type ResolvedOptions, resolveOptions } from '../engine/options.js';
import { StatusMonitor } from './status-monitor.js';
import { Telemetry } from './telemetry.js';

const DRAIN_MS = 10_000;

/** Follows the app's lifecycle: joins handlers and engine at boot, and drains them at shutdown. */
@Injectable()
export class Runtime implements OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown {
  readonly invoker = new Invoker();
  readonly reporter: AppReporter;
  readonly monitor: StatusMonitor;
  private readonly options: ResolvedOptions;
  private readonly db: number;
  private readonly budget: MemoryBudget;
  private readonly queues: Queues;
  private readonly life = new Lifetime();
  private opened: Engine | undefined;
  private stopping: Promise<void> | undefined;

  constructor(
    // Missing where the module is imported bare, which deserves a better error than Nest's.
    @Optional() @Inject(MODULE_OPTIONS) options: unknown,
    @Inject(ENGINE_FACTORY) private readonly createEngine: EngineFactory,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {
    this.options = resolveOptions(options);
    this.db = resolveConnection(this.options.connection).db;
    this.reporter = new AppReporter(this.db, this.invoker, () => this.monitor.check());
    this.budget = new MemoryBudget(this.options.memoryBudgetBytes);
    this.queues = new Queues(this.reporter, this.budget);
    this.monitor = new StatusMonitor(this.reporter, this.queues);
  }

  /** Made on first use, so that an app which is compiled but never started opens no socket. */
  get engine(): Engine {
    if (this.life.ended) throw new KeyspaceError('UNAVAILABLE', 'The module has shut down');
    const { options, reporter, db } = this;
    return (this.opened ??= this.createEngine({
      options,
      reporter,
      budget: this.budget,
      db,
      durableHandlers: () => resolveHandlers(this.discovery.methods(), db).durable,
      idle: () => this.idle(),
    }));
  }

  async onApplicationBootstrap(): Promise<void> {
    try {
      await this.start();
    } catch (error) {
      // Nest does not shut down an app that failed to boot.
      await this.onApplicationShutdown();
      throw error;
    }
  }

  onModuleDestroy(): Promise<void> {
    return this.stop();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.stop();
    const closing = this.life.ended ? undefined : this.opened?.close();
    this.life.end();
    await closing;
  }

  stop(): Promise<void> {
    return (this.stopping ??= this.drain());
  }

  private async start(): Promise<void> {
    if (this.stopping) return;
    const { db, reporter } = this;
    const emitter = this.discovery.appEmitter();
    const found = this.discovery.methods();
    const methods = emitter ? found : found.map(adoptNestEvents);
    const handlers = resolveHandlers(methods, db);
    const listeners = emitter ? emitterInterests(methods, emitter, db) : [];
    if (reporter.publisher.stream.observed) listeners.push(listenerInterest('events$', db));
    if (emitter) reporter.publisher.emitter = emitter;

    const interests = this.options.workers ? this.route(handlers, listeners) : [];
    const durable = await this.instrument(handlers.durable);
    if (this.stopping) return;
    const { engine } = this;
    await engine.start(interests, durable);
    if (this.stopping) return;
    this.monitor.source = () => engine.status();
    this.monitor.check();
  }

  private route(handlers: Handlers, listeners: Interest[]): Interest[] {
    const { publisher, logger } = this.reporter;
    for (const handler of handlers.plain) {
      const queue = this.queues.create<KeyEvent>({
        ...handler,
        call: this.invoker.handler(handler),
      });
      for (const interest of handler.interests) publisher.route(interest, queue);
    }
    for (const interest of listeners) publisher.route(interest);
    this.reporter.gapQueues = handlers.gap.map((method) =>
      this.queues.create<KeyspaceGap>({
        ...method,
        call: this.invoker.handler(method),
        concurrency: 1,
      }),
    );
    for (const line of describeMappings(handlers, listeners)) logger.log(line);
    return [...handlers.plain.flatMap(({ interests }) => interests), ...listeners];
  }

  private async instrument(handlers: DurableHandler[]): Promise<DurableHandler[]> {
    const { counters } = this.reporter;
    const telemetry = await Telemetry.load();
    const source = {
      status: () => this.monitor.status(),
      groups: handlers.map(({ group }) => group),
      stats: (group: string, timeoutMs: number) =>
        this.life.within(timeoutMs, this.engine.groups.stats(group)).catch(() => undefined),
    };
    const stopMetrics = telemetry?.measure(source, this.reporter);
    if (stopMetrics) this.life.onEnd(stopMetrics);
    return handlers.map((handler) => {
      const traced = this.invoker.durable(handler, (inner) => telemetry?.trace(inner) ?? inner);
      const call: DurableHandler['call'] = (event) => {
        counters.deliveries++;
        return traced.call(event);
      };
      return { ...handler, call };
    });
  }

  private async idle(): Promise<void> {
    await this.queues.idle();
    await this.reporter.publisher.idle();
  }

  private async drain(): Promise<void> {
    const { publisher, logger } = this.reporter;
    this.monitor.source = undefined;
    this.monitor.check();
    publisher.stopConsuming();
    const drained = Promise.resolve(this.opened?.stop())
      .then(() => this.idle())
      .then(() => true);
    if (!(await this.life.within(DRAIN_MS, drained))) {
      const dropped = this.queues.abandon();
      const cause = 'Handlers still run, or Redis has not heard that they ended,';
      logger.warn(`${cause} after ${DRAIN_MS} ms; ${dropped} waiting events are dropped`);
    }
    this.invoker.abandon();
    await this.opened?.abandon();
    publisher.stream.complete();
  }
}
