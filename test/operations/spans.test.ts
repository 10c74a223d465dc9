import { SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AlwaysOffSampler } from '@opentelemetry/sdk-trace-base';
import { OnKeyExpired, RetryLater } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { startTracing } from './sdk.js';

async function deliver(options, body?) {
  const server = await RedisServer.start();
  const durable = { group: 'orders', backoffMs: 0, ...options };
  const orders = recorder(OnKeyExpired('order:*', { durable }), body);
  const started = await startApp({ connection: server.url }, [orders]);
  await started.keys.set('order:private', 'private', { ttlMs: 0 });
  return { ...started, orders };
}

test("each attempt has a span, which is the parent of the handler's own", async () => {
  const begun = [];
  const spans = startTracing({ onStart: ({ name }) => begun.push(name) });
  const { orders } = await deliver({}, async ({ attempt, key }) => {
    if (attempt === 1) throw new RangeError(key);
    await Promise.resolve();
    trace.getTracer('app').startSpan('query').end();
  });
  await until(() => spans().length === 3);

  const [failed, query, done] = spans();
  expect(begun).toEqual(['process orders', 'process orders', 'query']);
  expect(done).toMatchObject({ kind: SpanKind.CONSUMER, status: { code: SpanStatusCode.UNSET } });
  expect(done.attributes).toEqual({
    'messaging.system': 'redis',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.consumer.group.name': 'orders',
    'messaging.message.id': orders.events[0].id,
    'keyspace.handler': 'Recorder.handle',
    'keyspace.attempt': 2,
  });
  expect(done.parentSpanContext).toBeUndefined();
  expect(done.links).toEqual([]);
  expect(query.parentSpanContext.spanId).toBe(done.spanContext().spanId);
  expect(failed.status).toEqual({ code: SpanStatusCode.ERROR });
  expect(failed.attributes).toMatchObject({ 'error.type': 'RangeError', 'keyspace.attempt': 1 });
  expect(JSON.stringify([failed.attributes, failed.events])).not.toContain('private');
});

test('each attempt links to the span in which the deadline was last set', async () => {
  const spans = startTracing();
  const { keys } = await deliver({}, ({ key, attempt }) => {
    if (key === 'order:set' && attempt === 1) throw new Error('no luck');
  });
  const inSpan = (write) =>
    trace.getTracer('app').startActiveSpan('request', async (span) => {
      await write();
      const { traceId, spanId } = span.spanContext();
      return `${traceId} ${spanId}`;
    });

  await inSpan(() => keys.set('order:moved', '', { ttlMs: 3_600_000 }));
  const [set, moved] = await Promise.all([
    inSpan(() => keys.set('order:set', '', { ttlMs: 1 })),
    inSpan(() => keys.expire('order:moved', { ttlMs: 1 })),
  ]);
  await until(() => spans().length === 4);

  const links = spans().flatMap((span) => span.links);
  const linked = links.map(({ context }) => `${context.traceId} ${context.spanId}`);
  expect(linked.sort()).toEqual([set, set, moved].toSorted());
});

test('the span of a call that never returns ends at its time-out', async () => {
  const spans = startTracing();
  await deliver({ attempts: 1, timeoutMs: 20 }, () => new Promise(() => {}));

  await until(() => spans().length === 1);
  expect(spans()[0].status.code).toBe(SpanStatusCode.ERROR);
});

test('a request to wait is no error', async () => {
  const spans = startTracing();
  await deliver({}, () => Promise.reject(new RetryLater(3_600_000)));

  await until(() => spans().length === 1);
  expect(spans()[0].status.code).toBe(SpanStatusCode.UNSET);
});

test('a call that is not sampled runs and fails as any other', async () => {
  const spans = startTracing({ sampler: new AlwaysOffSampler() });
  const { groups } = await deliver({ attempts: 1 }, () => Promise.reject('no luck'));

  await until(async () => (await groups.stats('orders')).dead === 1);
  expect(spans()).toEqual([]);
});
