// The server expires nothing by itself, so each event shows that the module read the key.
import { OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, fillKeys, TcpProxy, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';

const startWith = (flags) => startLazyServer({ args: ['--notify-keyspace-events', flags] });
const scanLines = (logs) => logs.filter(({ message }) => message.includes('repeating scan'));

it('finds keys written before boot, overdue or not, among many others, in one scan', async () => {
  const server = await startLazyServer();
  await fillKeys(server.admin, 10_000);
  await fillKeys(server.admin, 20, { prefix: 'order:overdue:', ttlMs: 1 });
  await fillKeys(server.admin, 20, { prefix: 'cart:soon:', ttlMs: 400 });
  await fillKeys(server.admin, 20, { prefix: 'order:later:' });
  await server.call('SET', 'order:forever', 'x');
  const expiries = recorder(OnKeyExpired(['order:*', 'cart:*']));
  const { status, logs } = await startApp({ connection: server.url }, [expiries]);
  await expiries.received(40, { timeoutMs: 30_000 });
  await until(() => !status().scanning);
  expect([new Set(expiries.keys()).size, status().deadlines]).toEqual([40, 20]);
  expect(await callsOf(server, 'scan')).toBeLessThan(20);
  expect(scanLines(logs)).toEqual([]);
});

it('finds keys written during a gap, and those that fell due in it', async () => {
  const server = await startLazyServer();
  const proxy = await TcpProxy.start(server);
  const expiries = recorder(OnKeyExpired('order:*'));
  const { status, gaps } = await startApp({ connection: proxy.url }, [expiries]);
  await server.call('SET', 'order:known', 'x', 'EX', 3600);
  await until(() => status().deadlines === 1 && !status().scanning);
  proxy.refuse();
  proxy.cut();
  await until(() => status().state === 'down');
  await server.call('PEXPIRE', 'order:known', 30);
  const dueBy = Date.now() + 30;
  await until(() => Date.now() > dueBy);
  await server.call('SET', 'order:new', 'x', 'PX', 300);
  await proxy.accept();
  await expiries.received(2);
  expect(new Set(expiries.keys())).toEqual(new Set(['order:known', 'order:new']));
  expect([gaps(), status().deadlines]).toMatchObject([[{ reason: 'disconnected' }], 0]);
});

it.each(['Ex', 'Kx'])('repeats on a server fixed at %s, and says so once', async (flags) => {
  const server = await startWith(flags);
  const expiries = recorder(OnKeyExpired('order:*'));
  const options = { connection: server.url, configure: 'never' };
  const { status, logs } = await startApp(options, [expiries]);
  await until(() => !status().scanning);
  for (const count of [1, 2]) {
    await server.call('SET', `order:${count}`, 'x', 'PX', 150);
    await expiries.received(count, { timeoutMs: 25_000 });
  }
  expect(expiries.keys()).toEqual(['order:1', 'order:2']);
  expect(scanLines(logs)).toMatchObject([{ message: expect.stringContaining('Flag "g"') }]);
  expect(status().state).toBe('up');
});

it('serves several databases, each for its own patterns', async () => {
  const server = await startLazyServer();
  const clients = [0, 1, 2, 3].map((db) => server.client({ db }));
  const write = (key) => Promise.all(clients.map((client) => client.set(key, 'x', 'PX', 20)));
  const expiries = recorder([OnKeyExpired('a:*', { db: [0, 2] }), OnKeyExpired('b:*', { db: 1 })]);
  await write('a:before');
  const { status } = await startApp({ connection: server.url }, [expiries]);
  await until(() => !status().scanning);
  await write('a:after');
  await write('b:after');
  await expiries.received(5);
  expect(expiries.events.map(({ db, key }) => `${db} ${key}`).sort()).toEqual([
    '0 a:after',
    '0 a:before',
    '1 b:after',
    '2 a:after',
    '2 a:before',
  ]);
  expect(await Promise.all(clients.map((client) => client.dbsize()))).toEqual([1, 2, 1, 3]);
});

it("onTime: false makes no reads, and gives Redis's own timing", async () => {
  const server = await startLazyServer();
  await server.call('SET', 'order:1', 'x', 'PX', 1);
  const expiries = recorder(OnKeyExpired('order:*', { onTime: false }));
  const sets = recorder(OnKeySet());
  const { status } = await startApp({ connection: server.url }, [expiries, sets]);
  await server.call('SET', 'order:2', 'x', 'PX', 1);
  await sets.received(1);
  expect([expiries.events, status().deadlines]).toEqual([[], 0]);
  await server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 1);
  await expiries.received(2);
  expect([await callsOf(server, 'pttl'), await callsOf(server, 'scan')]).toEqual([0, 0]);
});
