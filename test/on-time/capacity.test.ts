import { OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { fillKeys, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';

const PATIENT = { timeoutMs: 30_000 };
/** Half of it is for deadlines, and none takes less than 100 bytes. */
const BUDGET = 8000;
const MOST_DEADLINES = BUDGET / 2 / 100;

async function startCramped(server) {
  const expiries = recorder(OnKeyExpired('order:*'));
  const app = await startApp({ connection: server.url, memoryBudgetBytes: BUDGET }, [expiries]);
  await until(() => !app.status().scanning);
  return app;
}

/** `DBSIZE` counts overdue keys too, until something reads them. */
const shrinksTo = (server, size) =>
  until(async () => (await server.call('DBSIZE')) === size, PATIENT);

it('holds the nearest deadlines, and finds the others by later scans', async () => {
  const server = await startLazyServer();
  await fillKeys(server.admin, 50, { prefix: 'order:soon:', ttlMs: 300 });
  await fillKeys(server.admin, 50, { prefix: 'order:later:' });
  const { status } = await startCramped(server);
  expect(status().deadlines).toBeLessThanOrEqual(MOST_DEADLINES);
  await shrinksTo(server, 50);
});

it('finds by a scan the keys whose events came faster than it could read', async () => {
  const server = await startLazyServer();
  const { status } = await startCramped(server);
  await fillKeys(server.admin, 100, { prefix: 'order:', ttlMs: 50 });
  await shrinksTo(server, 0);
  expect(status().deadlines).toBeLessThanOrEqual(MOST_DEADLINES);
});
