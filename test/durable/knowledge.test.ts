// `inDoubt` tells what the group knows, whichever of its instances makes the call.
import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { startLazyServer } from '../support/lazy-server.js';
import {
  drained,
  expectOnceEach,
  expired,
  gate,
  handler,
  holds,
  NOW,
  orders,
  place,
  serverTime,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

const BACKLOG = orders(10);
/** Of a record, as docs/internals/ledger.md gives them. */
const [STATE_AT, EXPIRED] = [8, 2];

const doubted = (calls) => calls.filter(({ inDoubt }) => inDoubt).map(({ key }) => key);

/** An instance that listens while the backlog falls due, but has no call to spare for it. */
async function startBusy() {
  // As among many keys with a TTL, Redis sends no `expired` for a key that nobody reads.
  const server = await startLazyServer();
  const { open, body } = gate();
  const old = await startShop(server, { concurrency: 1, body });
  await until(() => !old.status().scanning);
  await place(old, ['order:slow'], NOW);
  await old.received(1);
  await place(old, BACKLOG, { ttlMs: 300 });
  await until(async () => (await old.groups.stats('orders')).scheduled === 0);

  async function stop() {
    const closed = old.app.close();
    await until(() => old.status().state === 'down');
    open();
    await closed;
    return old.events.slice(1);
  }
  return { server, stop };
}

it.each([
  ['keeps the handlers', () => []],
  ['adds a handler', () => [handler({ group: 'coupons', pattern: 'coupon:*' })]],
])('a rolling deploy that %s casts no doubt on a backlog', async (_, added) => {
  const { server, stop } = await startBusy();
  const closing = handler();

  const next = await startApp({ connection: server.url }, [closing, ...added()]);
  const earlier = await stop();
  await drained(next);

  const calls = [...earlier, ...closing.events];
  expectOnceEach(calls, BACKLOG);
  expect(doubted(calls)).toEqual([]);
});

it('after a full stop, only what fell due while nobody listened is in doubt', async () => {
  const { server, stop } = await startBusy();
  const earlier = await stop();
  const producer = await startProducer(server);
  await place(producer, ['order:unheard'], { ttlMs: 100 });
  await holds(producer, { due: BACKLOG.length - earlier.length + 1 });
  await expired(server, [...BACKLOG, 'order:unheard']);

  const next = await startShop(server);
  await drained(next);

  const calls = [...earlier, ...next.events];
  expectOnceEach(calls, [...BACKLOG, 'order:unheard']);
  expect(doubted(calls)).toEqual(['order:unheard']);
});

it.each([
  ['is still there', () => {}],
  ['was killed', (old) => old.kill()],
])('a successor is sure of what Redis expired before it came, if the other %s', async (_, end) => {
  const server = await RedisServer.start();
  const where = { connection: server.url, durable: { leaseMs: 1000 } };
  const old = await Instance.start({ ...where, concurrency: 1, behaviour: { hold: true } });
  const producer = await startProducer(server);
  await place(producer, BACKLOG, { ttlMs: 300 });
  await expired(server, BACKLOG);
  const stateOf = async (key) =>
    (await server.admin.hgetBuffer('keyspace:{all}/orders/records', key))[STATE_AT];
  await until(async () => (await Promise.all(BACKLOG.map(stateOf))).every((n) => n === EXPIRED));
  await end(old);

  const next = await startShop(server);
  await next.received(BACKLOG.length - 1);

  expect(doubted(next.events)).toEqual([]);
});

it('is sure of a key whose `expired` comes after the outage, and only of that one', async () => {
  const server = await startLazyServer();
  const producer = await startUnattended(server);
  await place(producer, ['order:deleted', 'order:overdue'], { ttlMs: 500 });
  await server.call('DEL', 'order:deleted');
  await holds(producer, { due: 2 });

  const shop = await startShop(server);
  await drained(shop);

  expect(shop.events).toHaveLength(2);
  expect(doubted(shop.events)).toEqual(['order:deleted']);
});

it('is sure of no key that was deleted in an outage which ends just before its deadline', async () => {
  const server = await RedisServer.start();
  const producer = await startUnattended(server);
  const names = orders(20_000);
  const at = (await serverTime(server)) + 4000;
  await place(producer, names, { at: new Date(at) });
  await server.call('DEL', names);
  await until(async () => (await serverTime(server)) > at - 500);

  const shop = await startShop(server);
  await drained(shop);

  expect(shop.events.filter(({ inDoubt }) => !inDoubt).length).toBe(0);
});
