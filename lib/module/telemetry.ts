import type { Link, Meter } from '@opentelemetry/api';
import type { DurableHandler, GroupStats } from '../core/durable.js';
import { isRetryLater } from '../core/handler-errors.js';
import type { KeyspaceCounters, KeyspaceStatus } from '../core/keyspace-status.js';
import type { Status } from '../core/status.js';
import { Delivery } from '../durable/delivery.js';

type Api = typeof import('@opentelemetry/api');

/** The attribute that tells the metrics of named connections apart. */
type Label = { connection?: string };

const SCOPE = 'nestjs-keyspace-notifications';
const LATENESS_BOUNDS_S = [0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 15, 60, 300];
const STATS_TIMEOUT_MS = 5000;

const COUNTERS: Record<keyof KeyspaceCounters, string> = {
  events: 'Notifications that a non-durable handler or listener wanted',
  deliveries: 'Calls of durable handlers',
  errors: 'Calls of handlers and listeners that failed',
  gaps: 'Periods in which events may have been missed',
  dropped: 'Events, keys and values given up for lack of memory, and reminders that came too late',
  malformed: 'Messages on a notification channel that were no event',
};

/** The gauges that each durable group has. */
const GROUP_GAUGES = [
  {
    name: 'backlog',
    description: 'Due expiries of a group that wait for a worker',
    read: (stats: GroupStats) => stats.due,
  },
  {
    name: 'backlog.age',
    description: 'How long the oldest due expiry of a group has waited',
    unit: 's',
    read: (stats: GroupStats) => stats.oldestDueMs / 1000,
  },
  {
    name: 'retrying',
    description: 'Expiries of a group that have failed and wait for a retry',
    read: (stats: GroupStats) => stats.retrying,
  },
  {
    name: 'dead_letters',
    description: 'Dead letters of a group',
    read: (stats: GroupStats) => stats.dead,
  },
];

export interface TelemetrySource {
  status(): KeyspaceStatus;
  groups: readonly string[];
  /** `undefined` if Redis does not answer within the time. */
  stats(group: string, timeoutMs: number): Promise<GroupStats | undefined>;
}

/** OpenTelemetry, if the app has started an SDK before it boots. Without one, nothing is hooked. */
export class Telemetry {
  private constructor(
    private readonly api: Api,
    private readonly label: Label,
  ) {}

  static async load(label: Label = {}): Promise<Telemetry | undefined> {
    // Bundlers take an import as optional only inside `try`.
    try {
      return new Telemetry(await import('@opentelemetry/api'), label);
    } catch {
      return undefined;
    }
  }

  /** The active span as a W3C `traceparent`. Empty if it is not sampled: a link would lead nowhere. */
  traceContext(): string {
    const { context, trace, TraceFlags } = this.api;
    const span = trace.getSpanContext(context.active());
    if (!span || !(span.traceFlags & TraceFlags.SAMPLED)) return '';
    return `00-${span.traceId}-${span.spanId}-01`;
  }

  /** The handler, with a span around each call. */
  trace(handler: DurableHandler): DurableHandler {
    const { trace, ProxyTracer, SpanKind, SpanStatusCode, ROOT_CONTEXT } = this.api;
    const tracer = trace.getTracer(SCOPE);
    // The API hands out its stand-in only while there is no SDK.
    if (tracer instanceof ProxyTracer) return handler;
    const call: DurableHandler['call'] = (event, abortable) => {
      const attributes = {
        'messaging.system': 'redis',
        'messaging.operation.name': 'process',
        'messaging.operation.type': 'process',
        'messaging.consumer.group.name': handler.group,
        'messaging.message.id': event.id,
        'keyspace.connection': this.label.connection,
        'keyspace.handler': handler.name,
        'keyspace.attempt': event.attempt,
      };
      const links = linksTo(Delivery.traceOf(event));
      const options = { kind: SpanKind.CONSUMER, attributes, links };
      return tracer.startActiveSpan(
        `process ${handler.group}`,
        options,
        ROOT_CONTEXT,
        async (span) => {
          const end = (error: unknown) => {
            if (!span.isRecording()) return;
            span.setAttribute('error.type', (error as Error | undefined)?.name ?? typeof error);
            span.setStatus({ code: SpanStatusCode.ERROR }).end();
          };
          // A call that times out may never return.
          event.signal.addEventListener('abort', () => end(event.signal.reason));
          try {
            await handler.call(event, abortable);
          } catch (error) {
            if (!isRetryLater(error)) end(error);
            throw error;
          } finally {
            if (span.isRecording()) span.end();
          }
        },
      );
    };
    return { ...handler, call };
  }

  /** Starts the metrics. */
  measure(source: TelemetrySource): { lateness: Status['lateness']; stop: () => void } | undefined {
    const { label } = this;
    const meter = this.api.metrics.getMeter(SCOPE);
    if (meter === this.api.createNoopMeter()) return undefined;
    const lateness = meter.createHistogram('keyspace.lateness', {
      description: 'Time from a deadline to the expiry, or to the first durable attempt',
      unit: 's',
      advice: { explicitBucketBoundaries: LATENESS_BOUNDS_S },
    });
    return {
      lateness: (ms, group) =>
        lateness.record(Math.max(0, ms) / 1000, group ? { ...label, group } : label),
      stop: observe(meter, source, label),
    };
  }
}

/** Reads what `traceContext()` has written. */
function linksTo(traceparent: string): Link[] {
  if (!traceparent) return [];
  const [, traceId, spanId, flags] = traceparent.split('-');
  return [{ context: { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true } }];
}

/** The instruments read the status when they are collected, so an event pays nothing for them. */
function observe(meter: Meter, source: TelemetrySource, label: Label): () => void {
  const counters = Object.entries(COUNTERS).map(([name, description]) => ({
    name: name as keyof KeyspaceCounters,
    instrument: meter.createObservableCounter(`keyspace.${name}`, { description }),
  }));
  const depth = meter.createObservableGauge('keyspace.queue.depth', {
    description: 'Events that wait for a handler in this process',
  });
  const gauges = GROUP_GAUGES.map(({ name, read, ...options }) => ({
    read,
    instrument: meter.createObservableGauge(`keyspace.${name}`, options),
  }));
  const instruments = [...[...counters, ...gauges].map(({ instrument }) => instrument), depth];

  const collect: Parameters<Meter['addBatchObservableCallback']>[0] = async (result) => {
    const status = source.status();
    for (const { name, instrument } of counters)
      result.observe(instrument, status.counters[name], label);
    for (const [handler, waiting] of depths(status))
      result.observe(depth, waiting, { ...label, handler });
    // Waiting for Redis would hold up all of the app's metrics.
    if (status.state === 'down') return;
    const groups = source.groups.map(async (group) => {
      const stats = await source.stats(group, STATS_TIMEOUT_MS);
      if (!stats) return;
      for (const { read, instrument } of gauges)
        result.observe(instrument, read(stats), { ...label, group });
    });
    await Promise.all(groups);
  };
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}

/** One name can have several queues, and a gauge keeps only the last value for a label. */
function depths({ queues }: KeyspaceStatus): Map<string, number> {
  const sums = new Map<string, number>();
  for (const { handler, waiting } of queues) sums.set(handler, (sums.get(handler) ?? 0) + waiting);
  return sums;
}
