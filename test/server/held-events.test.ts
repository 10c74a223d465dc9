import { OnKeyEvent } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { fillKeys, RedisServer, TcpProxy, until } from '../support/index.js';

const EVENTS = 20_000;
const BUDGET_BYTES = 100_000;
/** No event takes less than 50 bytes. */
const MOST_KEPT = BUDGET_BYTES / 50;

it('keeps to the memory budget while a `del` waits for a silent command socket', async () => {
  const server = await RedisServer.start();
  const proxy = await TcpProxy.start(server);
  const handler = recorder(OnKeyEvent(['del', 'set'], 'item:*'));
  const options = { connection: proxy.url, memoryBudgetBytes: BUDGET_BYTES };
  const { status } = await startApp(options, [handler]);
  await server.call('SET', 'item:first', 1);
  await handler.received(1);
  // With no new socket to be had, the silence passes for a stall and is sat out.
  proxy.refuse();
  proxy.freezeOnly('commands');

  await server.call('DEL', 'item:first');
  await fillKeys(server.admin, EVENTS, { prefix: 'item:' });

  const kept = () => EVENTS + 2 - handler.events.length - status().counters.dropped;
  await until(() => kept() <= MOST_KEPT, { message: () => `fewer than ${kept()} events kept` });
  await proxy.accept();
  proxy.thaw();
  await until(() => kept() === 0, { message: 'each event to be handled or counted' });
});
