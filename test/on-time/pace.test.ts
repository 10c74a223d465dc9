import { setTimeout as pause } from 'node:timers/promises';
import { OnKeyExpired } from '../../lib/index.js';
import { handler, holds, PATIENTLY } from '../durable/shop.js';
import { startServer } from '../server/helpers.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, fillKeys, RedisServer, TcpProxy, until } from '../support/index.js';

it('rests between the pages of a repeating scan, however little they seem to cost', async () => {
  // These flags announce no deadlines, so the scan repeats.
  const server = await startServer('Ex');
  await fillKeys(server.admin, 200_000);
  const proxy = await TcpProxy.start(server);
  // Beside such a round trip, a page seems to cost the server nothing.
  proxy.slowDown(10);
  const options = { connection: proxy.url, configure: 'never' };
  const { status } = await startApp(options, [recorder(OnKeyExpired('order:*'))]);
  await until(() => !status().scanning, PATIENTLY);

  const [startedAt, before] = [performance.now(), await callsOf(server, 'scan')];
  await pause(1000);
  await until(async () => (await callsOf(server, 'scan')) > before);
  const pages = (await callsOf(server, 'scan')) - before;
  expect((1000 * pages) / (performance.now() - startedAt)).toBeLessThan(30);
});

it('serves the handlers of one boot with one pass, and each finds all its keys', async () => {
  const server = await RedisServer.start();
  await fillKeys(server.admin, 100_000);
  const groups = ['a', 'b', 'c'];
  for (const name of [...groups, 'plain'])
    await fillKeys(server.admin, 100, { prefix: `${name}:` });
  const durables = groups.map((group) => handler({ group, pattern: `${group}:*` }));
  const plain = recorder(OnKeyExpired('plain:*'));

  const app = await startApp({ connection: server.url }, [plain, ...durables]);

  await until(() => !app.status().scanning, PATIENTLY);
  for (const group of groups) await holds(app, { scheduled: 100 }, group);
  expect(app.status().deadlines).toBe(100);
  // A whole scan takes about 40 calls, so four of them would take 160.
  expect(await callsOf(server, 'scan')).toBeLessThan(120);
});
