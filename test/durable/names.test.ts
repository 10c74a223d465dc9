import { startApp } from '../support/app.js';
import { RedisServer } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  fail,
  handler,
  holds,
  keysOf,
  LATER,
  NOW,
  place,
  SOON,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it('keeps keys that are not UTF-8 apart, through retries and dead letters', async () => {
  const shop = await startShop(server, { body: fail, attempts: 2, backoffMs: 0 });
  const [own, foreign] = ['order:\xff\0', 'order:\xfe\0'].map((key) => Buffer.from(key, 'latin1'));

  await shop.keys.set(own, 'own', SOON);
  await server.call('SET', foreign, 'foreign', 'EX', 3600);
  await holds(shop, { scheduled: 1, dead: 1 });
  await server.call('PEXPIRE', foreign, 30);
  await holds(shop, { dead: 2 });

  expect(shop.events.map(({ keyBuffer }) => keyBuffer)).toEqual([own, own, foreign, foreign]);
  expect((await shop.groups.deadLetters('orders')).items).toMatchObject([
    { keyBuffer: own, value: 'own' },
    { keyBuffer: foreign, value: 'foreign' },
  ]);
});

it("works within the connection's keyPrefix and db, and the module's prefix", async () => {
  const connection = { ...server.connection, keyPrefix: 'café:', db: 3 };
  const body = ({ attempt }) => attempt > 1 || fail();
  const module = { connection, prefix: 'ledger/' };
  const shop = await startShop(server, { module, pattern: '*', body, backoffMs: 0 });
  const [inside, raw] = [server.client(connection), server.client({ db: 3 })];

  await raw.set('order:outside', '', 'PX', 1);
  await place(shop, ['order:1'], LATER);
  await inside.set('order:2', 'content of order:2', 'EX', 3600);
  await holds(shop, { scheduled: 2 });
  expect(await inside.get('order:1')).toBe('content of order:1');
  for (const key of ['order:1', 'order:2']) await inside.pexpire(key, 30);
  await drained(shop);

  expectOnceEach(
    shop.events.filter(({ attempt }) => attempt === 2),
    ['order:1', 'order:2'],
  );
  expect(shop.events.map(({ db }) => db)).toEqual([3, 3, 3, 3]);
  expect((await raw.keys('*')).filter((key) => !key.startsWith('café:ledger/'))).toEqual([]);
  expect(await server.call('DBSIZE')).toBe(0);
});

it('serves several groups on one key, each once and at its own pace', async () => {
  const closing = handler({ pattern: ['order:<id>', 'order:*'] });
  const audit = handler({ group: 'audit', pattern: '*', value: false });
  const mail = handler({ group: 'mail', body: fail, attempts: 1 });
  const shop = await startApp({ connection: server.url }, [closing, audit, mail]);

  await place(shop, ['order:paid'], LATER);
  expect(await shop.keys.cancel('order:paid')).toBe(true);
  await place(shop, ['order:1'], SOON);
  await place(shop, ['cart:1'], NOW);
  await drained(shop);
  await drained(shop, 'audit');
  await holds(shop, { dead: 1 }, 'mail');

  expectOnceEach(closing.events, ['order:1']);
  expectOnceEach(mail.events, ['order:1']);
  expect(keysOf(audit.events)).toEqual(['cart:1', 'order:1']);
  expect(audit.events.map(({ value }) => value)).toEqual([undefined, undefined]);
});
