import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  AlwaysOnSampler,
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { onCleanup } from '../support/index.js';

class ManualReader extends MetricReader {
  protected override async onShutdown() {}
  protected override async onForceFlush() {}
}

/** Starts the real SDK, and gives the function that reads all metrics by name. */
export function startMetrics() {
  const reader = new ManualReader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onCleanup(() => metrics.disable());
  return async () => {
    const { resourceMetrics, errors } = await reader.collect();
    if (errors.length > 0) throw errors[0];
    const all = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    return Object.fromEntries(
      all.map(({ descriptor, dataPoints }) => [
        descriptor.name,
        dataPoints.map(({ attributes, value }) => ({ ...attributes, value })),
      ]),
    );
  };
}

/** Starts the real SDK, and gives the function that reads the ended spans. */
export function startTracing({ sampler = new AlwaysOnSampler(), onStart = (_span) => {} } = {}) {
  const exporter = new InMemorySpanExporter();
  const processor = Object.assign(new SimpleSpanProcessor(exporter), { onStart });
  trace.setGlobalTracerProvider(new BasicTracerProvider({ sampler, spanProcessors: [processor] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onCleanup(() => [trace, context].forEach((api) => api.disable()));
  return () => exporter.getFinishedSpans();
}
