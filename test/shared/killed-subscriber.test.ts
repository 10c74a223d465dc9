import { OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, RedisServer, TcpProxy, until } from '../support/index.js';
import { PATIENT } from './fleet.js';

test('a message that finds its own subscriber killed is not blamed on the permissions', async () => {
  const server = await RedisServer.start();
  const proxy = await TcpProxy.start(server);
  const handlers = [1, 2].map(() => recorder(OnKeySet('item:*', { shared: { group: 'audit' } })));
  const apps = [];
  for (const handler of handlers) apps.push(await startApp({ connection: proxy.url }, [handler]));
  const calls = () => handlers.flatMap((handler) => handler.keys());
  await server.call('SET', 'item:before', 1);
  await until(() => calls().length > 0, PATIENT);

  // The answer to a PUBLISH overtakes the end of the subscribed socket.
  const published = await callsOf(server, 'publish');
  proxy.freezeOnly('subscribers');
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await until(async () => (await callsOf(server, 'publish')) > published);
  await server.call('PING');
  proxy.thaw();
  await until(() => apps.every((app) => app.gaps().length > 0), PATIENT);
  await server.call('SET', 'item:after', 1);
  await until(() => calls().includes('item:after'), PATIENT);

  const lines = apps.flatMap(({ logs }) => logs).map(({ message }) => message);
  expect(lines.filter((line) => line.includes('+publish'))).toEqual([]);
  const reasons = apps.flatMap((app) => app.gaps()).map(({ reason }) => reason);
  expect(reasons).not.toContain('misconfigured');
});
