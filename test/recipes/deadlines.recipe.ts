import { drained, holds } from '../durable/shop.js';
import { until } from '../support/index.js';
import { CLOSE, idsOf, inMinutes, REMIND, useOrders } from './orders-app.js';

const site = useOrders();
const RESTORE = 'OrderDeadlines.restore';

async function start() {
  const app = await site.start({ restores: true });
  await until(() => app.ended(RESTORE) > 0);
  return app;
}

async function lose(app, loss) {
  const before = app.ended(RESTORE);
  await loss();
  await until(() => app.ended(RESTORE) > before);
  return app;
}

test.each([
  ['is flushed', (app) => lose(app, () => site.redis.call('FLUSHALL'))],
  ['restarts empty', (app) => lose(app, () => site.redis.restart())],
  [
    'restarts empty while the app is down',
    async ({ app }) => {
      await app.close();
      await site.redis.restart();
      return start();
    },
  ],
])('unpaid orders get their deadlines back when Redis %s', async (_, loseData) => {
  const first = await start();
  const [ids, payBy] = [idsOf(1100), inMinutes(30)];
  await site
    .table()
    .insert([
      ...ids.map((id) => ({ id, state: 'unpaid', payBy })),
      { id: 'paid', state: 'paid', payBy },
      { id: 'overdue', state: 'unpaid', payBy: inMinutes(-1) },
    ]);

  const app = await loseData(first);

  await holds(app, { scheduled: ids.length }, CLOSE);
  expect(app.restocked).toEqual(['overdue']);
  expect(await app.keys.get(`deadline:order:${ids.at(-1)}`)).toMatchObject({ expiresAt: payBy });
});

test('a live deadline is left alone', async () => {
  const first = await start();
  await first.orders.place('1', inMinutes(30));
  const expiresAt = await first.keys.extend('deadline:order:1', 1000);
  await first.app.close();

  const app = await start();

  expect(await app.keys.get('deadline:order:1')).toMatchObject({ expiresAt });
});

test('a reminder that a loss repeats has the same idempotency key', async () => {
  const app = await start();
  await app.orders.place('1', inMinutes(4));
  await drained(app, REMIND);

  await site.redis.call('FLUSHALL');
  await until(() => app.mails.length > 1);

  expect(app.mails[1]).toEqual(app.mails[0]);
});
