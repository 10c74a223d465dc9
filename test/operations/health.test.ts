import { Controller, Get, Inject } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { KeyspaceHealth, OnKeyExpired } from '../../lib/index.js';
import { compileApp, recorder } from '../support/app.js';
import { onCleanup, RedisServer, until } from '../support/index.js';
import { useTimings } from '../support/timings.js';

@Controller()
class HealthController {
  constructor(
    @Inject(HealthCheckService) private readonly health,
    @Inject(KeyspaceHealth) private readonly keyspace,
  ) {}

  @Get()
  @HealthCheck()
  check() {
    return this.health.check([() => this.keyspace.check('events')]);
  }
}

async function serveHealth(options, providers) {
  const metadata = { imports: [TerminusModule], controllers: [HealthController] };
  const compiled = await compileApp(options, providers, metadata);
  const http = compiled.app.createNestApplication({ forceCloseConnections: true });
  onCleanup(() => http.close());
  await http.listen(0, '127.0.0.1');
  const ask = async () => {
    const response = await fetch(await http.getUrl());
    return { code: response.status, ...(await response.json()) };
  };
  const answerOnce = (state) =>
    until(async () => {
      const answer = await ask();
      return answer.details.events.state === state && answer;
    });
  return { ...compiled, ask, answerOnce };
}

test('up is 200, and an outage is 503 with its cause until it ends', async () => {
  const server = await RedisServer.start({ password: 'secret-word' });
  const handlers = [recorder(OnKeyExpired())];
  const { ask, answerOnce } = await serveHealth({ connection: server.url }, handlers);
  expect(await ask()).toMatchObject({
    code: 200,
    status: 'ok',
    info: { events: { status: 'up' } },
  });

  await server.kill();
  const down = await answerOnce('down');
  expect(down).toMatchObject({ code: 503, status: 'error' });
  expect(down.error.events.message).toContain(String(server.port));
  expect(JSON.stringify(down)).not.toContain('secret-word');

  await server.restart();
  const up = await answerOnce('up');
  expect([up.code, up.details]).toEqual([200, { events: { status: 'up', state: 'up' } }]);
});

test('degraded is 200, with its cause', async () => {
  const server = await RedisServer.start();
  const { keys, answerOnce } = await serveHealth(
    { connection: server.url, ledgerBudgetBytes: 1000 },
    [recorder(OnKeyExpired('order:*', { durable: { group: 'orders' } }))],
  );

  await keys.set('order:1', 'x'.repeat(2000), { ttlMs: 3_600_000 });
  const degraded = await answerOnce('degraded');
  expect(degraded).toMatchObject({ code: 200, info: { events: { status: 'up' } } });
  expect(degraded.details.events.message).toContain('budget');
});

test('a pause is degraded until it ends, and is logged once', async () => {
  useTimings({ check: 20 });
  const server = await RedisServer.start();
  const { groups, logs, answerOnce } = await serveHealth({ connection: server.url }, [
    recorder(OnKeyExpired('order:*', { durable: { group: 'orders' } })),
  ]);

  for (let times = 0; times < 2; times++) await groups.pause('orders');
  expect((await answerOnce('degraded')).details.events.message).toMatch(/"orders" is paused/);
  await groups.resume('orders');

  await answerOnce('up');
  expect(logs.filter(({ message }) => /paused/.test(message))).toMatchObject([{ level: 'warn' }]);
});

test('it is down before boot and after stop()', async () => {
  const server = await RedisServer.start();
  const { app, subscriber } = await compileApp({ connection: server.url });
  const state = () => app.get(KeyspaceHealth).check('events').events.status;

  expect(state()).toBe('down');
  await app.init();
  expect(state()).toBe('up');
  await subscriber.stop();
  expect(state()).toBe('down');
});
