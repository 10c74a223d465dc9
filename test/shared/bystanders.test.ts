import { OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer } from '../support/index.js';

/** Less than the 5 s for which a silent member is waited for. */
const WITHOUT_TIME_OUT = { timeoutMs: 3500, message: 'the first call' };

test('a client that subscribes to every channel is not waited for as a member', async () => {
  const server = await RedisServer.start();
  await server.client().psubscribe('*');
  const handler = recorder(OnKeySet('item:*', { shared: { group: 'audit' } }));
  await startApp({ connection: server.url }, [handler]);

  await server.call('SET', 'item:1', 1);

  await handler.received(1, WITHOUT_TIME_OUT);
  expect(handler.keys()).toEqual(['item:1']);
});
