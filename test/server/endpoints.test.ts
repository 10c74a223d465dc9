import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { OnHashFieldExpired, OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { useTimings } from '../support/timings.js';
import {
  caughtUp,
  certificates,
  RedisServer,
  serverVersion,
  TcpProxy,
  until,
} from '../support/index.js';
import {
  asUser,
  bootError,
  durableOrders,
  expectDelivery,
  expectExpiry,
  orders,
  reasons,
  setFlags,
  startObserved,
  startServer,
} from './helpers.js';

const itIf = (condition) => (condition ? it : it.skip);

describe('one name for several servers', () => {
  it.each([
    ['the subscriber', [0, 1], ''],
    ['the first socket', [1, 1, 0], ''],
    ['a user without INFO', [0, 1], '-info'],
  ])('works where %s is led to the replica', async (_, turns, rule) => {
    const primary = await startServer('KEA');
    const replica = await startServer('KEA', ['--replicaof', primary.host, String(primary.port)]);
    await caughtUp(replica, primary);
    const nodes = [primary, replica];
    const [login] = await Promise.all(nodes.map((n) => asUser(n, `~* &* +@all ${rule}`.trim())));
    const proxy = await TcpProxy.start(primary);
    proxy.redirect(...turns.map((index) => nodes[index]));
    const [plain, durable] = [orders(), durableOrders()];

    await startApp({ connection: { ...login, port: proxy.port } }, [plain, durable]);

    await expectExpiry(primary, plain, durable);
    expect(await replica.call('CLIENT', 'LIST', 'TYPE', 'pubsub')).toBe('');
  });

  it('keeps to one of two primaries', async () => {
    const servers = [await startServer('KEA'), await startServer('KEA')];
    const proxy = await TcpProxy.start(servers[0]);
    proxy.redirect(...servers);
    const handler = orders();
    await startApp({ connection: proxy.url }, [handler]);
    await expectExpiry(servers[0], handler);
  });
});

describe('a sharded endpoint that looks like one server', () => {
  async function start() {
    const node = await startServer('KEA', ['--cluster-enabled', 'yes']);
    await node.call('CLUSTER', 'ADDSLOTS', ...Array.from({ length: 16_384 }, (_, slot) => slot));
    await until(async () => (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok'));
    const rewrite = (reply) => {
      const text = reply.toString('latin1').replace('$7\r\ncluster\r\n', '$10\r\nstandalone\r\n');
      return Buffer.from(text, 'latin1');
    };
    return { node, url: (await TcpProxy.start(node, { rewrite })).url };
  }

  it('serves plain handlers, and fails the boot of a group with two fixes that work', async () => {
    const { node, url } = await start();
    const plain = orders();
    await startApp({ connection: url }, [plain]);
    await expectExpiry(node, plain);

    const { code, message } = await bootError({ connection: url }, [durableOrders()]);
    expect(code).toBe('MISCONFIGURED');
    expect(message).toMatch(/CROSSSLOT .*\{ cluster: seeds \}.*keyPrefix, such as '\{app\}:'$/);

    for (const connection of [{ url, keyPrefix: '{app}:' }, { cluster: [node.url] }]) {
      const durable = durableOrders();
      await expectDelivery(await startApp({ connection }, [durable]), durable);
    }
  });
});

it('connects by the path of a socket, and by a URL as an environment file leaves it', async () => {
  const server = await startServer('', ['--unixsocket', 'redis.sock']);
  const path = join(server.dir, 'redis.sock');
  for (const connection of [path, ` ${server.url.replace('redis', 'VALKEY')}/0\r\n`]) {
    const handler = orders();
    await startApp({ connection }, [handler]);
    await expectExpiry(server, handler);
  }
});

it('connects by a URL with TLS options, under the name that they give', async () => {
  const server = await RedisServer.start({ tls: true, password: 'secret' });
  for (const tls of [{ ca: certificates().ca }, { rejectUnauthorized: false }]) {
    const handler = orders();
    await startApp({ connection: { url: server.url, tls, connectionName: 'shop' } }, [handler]);
    await expectExpiry(server, handler);
  }
  expect(await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')).toContain('name=shop');
});

it('finds that notifications were turned off where CONFIG is refused', async () => {
  useTimings({ check: 20 });
  const server = await startServer('KEA');
  const handler = orders();
  const connection = await asUser(server, '~* &* +@all -config');
  const app = await startObserved({ connection }, [handler]);
  const sockets = async () => /connections_received:(\d+)/.exec(await server.call('INFO'))[1];
  const before = Number(await sockets());
  await until(async () => (await sockets()) > before + 1, { message: 'two more probes' });
  expect(app.gaps()).toEqual([]);

  await setFlags(server, '');
  const offAt = Date.now();
  await until(() => app.status().problems.join().includes('a test key sent no notification'));
  await setFlags(server, 'KEA');

  await until(() => app.gaps().length > 0);
  expect(reasons(app)).toEqual(['misconfigured']);
  expect(app.gaps()[0].from.getTime()).toBeLessThanOrEqual(offAt);
  expect(app.states).toEqual(['up', 'down', 'up']);
  await expectExpiry(server, handler);
});

itIf(serverVersion.atLeast('7.2'))("leaves a key's idle time alone", async () => {
  const server = await startServer();
  await startApp({ connection: server.url }, [orders()]);
  expect(await server.call('CLIENT', 'LIST', 'TYPE', 'normal')).toMatch(/ flags=\w*T/);
});

itIf(serverVersion.isValkey)('knows a Valkey that calls itself Redis', async () => {
  const server = await startServer('', ['--extended-redis-compatibility', 'yes']);
  const handler = recorder(OnHashFieldExpired('cart:*'));
  const { status } = await startApp({ connection: server.url }, [handler]);
  expect(status().nodes[0].server).toBe(`Valkey ${server.version}`);

  await server.call('HSET', 'cart:1', 'a', 1, 'b', 1);
  await server.call('HPEXPIRE', 'cart:1', 1, 'FIELDS', 1, 'a');
  await handler.received(1);
});

const ownAddress = Object.values(networkInterfaces())
  .flat()
  .find(({ family, internal }) => family === 'IPv4' && !internal)?.address;

// Before 7.0, a server that is told where to bind has no protected mode.
itIf(ownAddress && process.platform === 'linux' && serverVersion.atLeast('7.0'))(
  'shows what protected mode says',
  async () => {
    const server = await startServer('', ['--protected-mode', 'yes']);
    const proxy = await TcpProxy.start(server, { localAddress: ownAddress });
    const { code, message } = await bootError({ connection: proxy.url }, [
      recorder(OnKeyExpired()),
    ]);
    expect(code).toBe('MISCONFIGURED');
    expect(message).toMatch(/: DENIED .*unning in protected mode .*CONFIG SET protected-mode no/);
  },
);
