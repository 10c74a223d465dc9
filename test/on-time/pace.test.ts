import { setTimeout as pause } from 'node:timers/promises';
import { OnKeyExpired } from '../../lib/index.js';
import { handler, holds, PATIENTLY } from '../durable/shop.js';
import { startServer } from '../server/helpers.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, fillKeys, RedisServer, TcpProxy, until } from '../support/index.js';

/** Beside a round trip that was timed in such a stall, a page seems to cost the server nothing. */
function stallOnTime(reply) {
  const isTime = /\$10\r\n\d{10}\r\n/.test(reply.toString());
  if (isTime) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
  return reply;
}

it('rests between the pages of a repeating scan, however little they seem to cost', async () => {
  // These flags announce no deadlines, so the scan repeats.
  const server = await startServer('Ex');
  await fillKeys(server.admin, 200_000);
  const proxy = await TcpProxy.start(server, { rewrite: stallOnTime });
  const options = { connection: proxy.url, configure: 'never' };
  const { status } = await startApp(options, [recorder(OnKeyExpired('order:*'))]);
  await until(() => !status().scanning, PATIENTLY);

  const [startedAt, before] = [performance.now(), await callsOf(server, 'scan')];
  await pause(1000);
  await until(async () => (await callsOf(server, 'scan')) > before);
  const pages = (await callsOf(server, 'scan')) - before;
  expect((1000 * pages) / (performance.now() - startedAt)).toBeLessThan(60);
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
  // A whole scan takes 41 calls, and two take 82.
  expect(await callsOf(server, 'scan')).toBeLessThan(80);
});
