import { mkdirSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { compileApp, startApp } from '../support/app.js';
import { useTimings } from '../support/timings.js';
import { serverVersion, until } from '../support/index.js';
import {
  bootError,
  durableOrders,
  expectDelivery,
  orders,
  PATIENT,
  startServer,
} from './helpers.js';

const NOREPLICAS = {
  begin: (server) => server.call('CONFIG', 'SET', 'min-replicas-to-write', 1),
  end: (server) => server.call('CONFIG', 'SET', 'min-replicas-to-write', 0),
};

const hasSaved = async (server, status) => {
  await until(() => server.call('BGSAVE'));
  await until(async () => (await server.call('INFO')).includes(`rdb_last_bgsave_status:${status}`));
};

const MISCONF = {
  async begin(server) {
    await server.call('CONFIG', 'SET', 'save', '3600 1');
    mkdirSync(join(server.dir, 'dump.rdb'));
    await hasSaved(server, 'err');
  },
  async end(server) {
    rmdirSync(join(server.dir, 'dump.rdb'));
    await hasSaved(server, 'ok');
  },
};

// Before 7.0, a script may write however few replicas there are.
const FAULTS = Object.entries({ MISCONF, ...(serverVersion.atLeast('7.0') && { NOREPLICAS }) });

describe.each(FAULTS)('a server that answers %s', (reply, fault) => {
  it('is waited for at boot', async () => {
    const server = await startServer();
    await fault.begin(server);
    const error = await bootError({ connection: server.url, bootTimeoutMs: 1000 }, [
      durableOrders(),
    ]);
    expect(error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining(reply) });

    const handler = durableOrders();
    const app = await compileApp({ connection: server.url }, [handler]);
    await Promise.all([app.app.init(), fault.end(server)]);
    await expectDelivery(app, handler);
  });

  it('makes an app with a group `down`, and holds its writes until it passes', async () => {
    useTimings({ check: 100 });
    const server = await startServer();
    const handler = durableOrders();
    const app = await startApp({ connection: server.url }, [handler]);

    await fault.begin(server);
    const written = app.keys.set('order:held', 'unpaid', { ttlMs: 1 });
    await until(() => app.status().state === 'down', PATIENT);
    expect(app.status().problems.join()).toContain(reply);
    await fault.end(server);

    await written;
    await handler.received(1);
    await until(() => app.status().state === 'up', PATIENT);
  });

  it('still serves plain handlers', async () => {
    const server = await startServer();
    await server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
    await server.call('SET', 'order:1', 1, 'PX', 1);
    await fault.begin(server);
    const handler = orders();
    const { status } = await startApp({ connection: server.url }, [handler]);
    expect(status().state).toBe('up');
    await handler.received(1);
  });
});

it('a write that meets a primary which has become a replica is known not to have happened', async () => {
  const [server, successor] = [await startServer(), await startServer()];
  const options = { connection: server.url, workers: false, writeTimeoutMs: 500 };
  const { keys, status } = await startApp(options, [durableOrders()]);
  await keys.set('order:1', '', { ttlMs: 60_000 });
  await server.call('REPLICAOF', successor.host, successor.port);

  const write = keys.set('order:2', '', { ttlMs: 60_000 });

  await expect(write).rejects.toThrow(/failed: .*replica/);
  expect(status().problems).toEqual([expect.stringContaining('replica')]);
});
