import { MemoryBudget } from '../../lib/core/memory-budget.js';
import { Namespace } from '../../lib/core/namespace.js';
import { Pattern } from '../../lib/core/pattern.js';
import { ExpiryTimer } from '../../lib/on-time/expiry-timer.js';
import { fillKeys, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';
import { connectPrimary } from './primary.js';

const CAPACITY = 20;

async function startTimer(server) {
  const primary = await connectPrimary(server);
  const subscriber = { primary, scanner: primary.scanner, hearsDeadlines: true };
  const timer = new ExpiryTimer(subscriber, {
    db: 0,
    patterns: [new Pattern('order:*')],
    namespace: new Namespace('', 'keyspace:'),
    status: primary.status,
    budget: new MemoryBudget(Infinity),
    capacity: () => CAPACITY * 170,
  });
  void timer.run(primary.life);
  await until(() => !timer.isScanning);
  return timer;
}

/** `DBSIZE` counts overdue keys too, until something reads them. */
const shrinksTo = (server, size) =>
  until(async () => (await server.call('DBSIZE')) === size, { timeoutMs: 30_000 });

it('holds the nearest deadlines, and finds the others by later scans', async () => {
  const server = await startLazyServer();
  await fillKeys(server.admin, 50, { prefix: 'order:soon:', ttlMs: 300 });
  await fillKeys(server.admin, 50, { prefix: 'order:later:' });
  const timer = await startTimer(server);
  expect(timer.deadlines.size).toBeLessThanOrEqual(CAPACITY);
  await shrinksTo(server, 50);
});

it('finds by a scan the keys whose events came faster than it could read', async () => {
  const server = await startLazyServer();
  const timer = await startTimer(server);
  await fillKeys(server.admin, 100, { prefix: 'order:', ttlMs: 50 });
  for (let n = 0; n < 100; n++) timer.hear('expire', `order:${n}`);
  await shrinksTo(server, 0);
  expect(timer.deadlines.size).toBeLessThanOrEqual(CAPACITY);
});
