// The server expires nothing by itself, so each event shows that the module read the key.
import { OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, fillKeys, inTime, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';

const OTHERS = 100_000;
const PATIENT = { timeoutMs: 30_000 };

async function startFleet(server, size, options = {}) {
  const start = async () => {
    const expiries = recorder(OnKeyExpired('order:*'));
    return { expiries, ...(await startApp({ connection: server.url, ...options }, [expiries])) };
  };
  return Promise.all(Array.from({ length: size }, start));
}

/** Runs the steps on a server with 50 orders among many other keys, before any order is due. */
function beforeOrdersAreDue(steps) {
  return inTime(3000, async (ttlMs) => {
    const server = await startLazyServer();
    await fillKeys(server.admin, OTHERS);
    const dueAt = Date.now() + ttlMs;
    await fillKeys(server.admin, 50, { prefix: 'order:', ttlMs });
    const isLate = () => Date.now() >= dueAt;
    const result = await steps(server, isLate);
    return !isLate() && { server, ...result };
  });
}

it('lets one of several instances scan at full pace, which serves them all', async () => {
  const { server, fleet } = await beforeOrdersAreDue(async (server, isLate) => {
    const fleet = await startFleet(server, 6);
    await until(() => isLate() || fleet.some(({ status }) => status().deadlines === 50), PATIENT);
    return { fleet };
  });

  // A whole scan takes 40 calls.
  expect(await callsOf(server, 'scan')).toBeLessThan(150);
  await Promise.all(fleet.map(({ expiries }) => expiries.received(50, PATIENT)));
  await until(() => fleet.every(({ status }) => !status().scanning), PATIENT);
});

it('stays on time for old keys when the instance that scanned them stops', async () => {
  const { server, second } = await beforeOrdersAreDue(async (server) => {
    const [first] = await startFleet(server, 1);
    await until(() => !first.status().scanning, PATIENT);
    const [second] = await startFleet(server, 1);
    await first.app.close();
    return { second };
  });

  await second.expiries.received(50, PATIENT);
  expect(await server.call('DBSIZE')).toBe(OTHERS);
});

it('keeps deadlines within half of memoryBudgetBytes, and still expires every key', async () => {
  const server = await startLazyServer();
  await fillKeys(server.admin, 5000, { prefix: 'order:later:' });
  await fillKeys(server.admin, 1000, { prefix: 'order:soon:', ttlMs: 500 });
  const [{ expiries, status }] = await startFleet(server, 1, { memoryBudgetBytes: 200_000 });
  let most = 0;
  await until(() => {
    most = Math.max(most, status().deadlines);
    return expiries.events.length === 1000;
  });
  expect(most).toBeGreaterThan(300);
  expect(most).toBeLessThan(600);
});

it.each(['after', 'during'])(
  'expires a key that falls due in a write pause once that ends, if it began %s the boot',
  async (when) => {
    const server = await startLazyServer({ args: ['--notify-keyspace-events', 'KEg$x'] });
    const pauseAt = async (ttlMs) => {
      await server.call('SET', 'order:1', 'x', 'PX', ttlMs);
      await server.call('CLIENT', 'PAUSE', 1000, 'WRITE');
    };
    if (when === 'during') await pauseAt(1);
    const [{ expiries, status, gaps }] = await startFleet(server, 1);
    await until(() => !status().scanning);
    if (when === 'after') await pauseAt(300);
    await expiries.received(1);
    expect([expiries.keys(), gaps()]).toEqual([['order:1'], []]);
  },
);
