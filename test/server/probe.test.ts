import { describe, expect, it } from '@jest/globals';
import { OnKeyChanged, OnKeyEvent, OnKeyEvicted } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { serverVersion, until } from '../support/index.js';
import {
  asUser,
  bootError,
  durableOrders,
  expectDelivery,
  expectExpiry,
  NO_CONFIG,
  orders,
  SETTING,
  startObserved,
  startServer,
} from './helpers.js';

const ALL = '~* &* +@all';
const renamedTo = (command) => [...NO_CONFIG, '--rename-command', command, 'CONFIG'];

/** Ways to withhold the setting. Another command under the name gives another reply. */
const REFUSALS = [
  ['is unknown', NO_CONFIG, ALL],
  ['is denied', [], `${ALL} -config`],
  ['gives some other error', renamedTo('LLEN'), ALL],
];
// Valkey asks itself for a setting as it starts, and stops at these replies.
if (!serverVersion.isValkey) {
  REFUSALS.push(
    ['gives an empty list', renamedTo('SUNION'), ALL],
    ['gives nulls', renamedTo('MGET'), ALL],
  );
}

describe.each(REFUSALS)('where CONFIG %s', (_, args, rules) => {
  const start = async (flags) => {
    const server = await startServer(flags, args);
    return { server, connection: await asUser(server, rules) };
  };

  it('plain and durable handlers work if notifications are on', async () => {
    const { server, connection } = await start('KEA');
    const [plain, durable] = [orders(), durableOrders()];
    const app = await startApp({ connection }, [plain, durable]);

    expect(app.status()).toMatchObject({
      state: 'up',
      nodes: [{ flags: undefined, unverified: 'e' }],
    });
    await expectExpiry(server, plain, durable);
    await expectDelivery(app, durable);
  });

  it('boot fails if they are off, and says how to turn them on', async () => {
    const { server, connection } = await start('');
    const error = await bootError({ connection });
    expect(error.code).toBe('MISCONFIGURED');
    expect(error.message).toBe(
      `Redis at ${server.host}:${server.port}: CONFIG is refused, and a test key sent no ` +
        `notification of the right class: Recorder.handle lacks "x". Have ${SETTING} include ` +
        'KExg. ElastiCache: in a custom parameter group. Azure: under Advanced settings ' +
        "(Standard and Premium). Memorystore: in the instance's Redis configuration, through " +
        "gcloud or Terraform. Heroku: heroku redis:keyspace-notifications -c 'KExg'. " +
        'On a server without notifications, use a durable group with watch: false',
    );
  });
});

describe('the probe', () => {
  it.each(['if-empty', 'merge', 'never'])('decides under configure: %s', async (configure) => {
    const [on, off] = [await startServer('Ex', NO_CONFIG), await startServer('Elg', NO_CONFIG)];
    const handler = orders();
    await startApp({ connection: on.url, configure }, [handler]);
    await expectExpiry(on, handler);
    const { message } = await bootError({ connection: off.url, configure });
    expect(message).toContain('Recorder.handle lacks "x"');
  });

  it('finds K alone', async () => {
    const server = await startServer('Kx', NO_CONFIG);
    const handler = recorder(OnKeyEvent('expired'));
    const { status } = await startApp({ connection: server.url }, [handler]);
    expect(status().state).toBe('up');
    await expectExpiry(server, handler);
  });

  it.each([
    ['', 'g$hx'],
    ['Ex', 'g$h'],
  ])('finds what a durable group lacks under %p', async (flags, letters) => {
    const server = await startServer(flags, NO_CONFIG);
    const { message } = await bootError({ connection: server.url }, [durableOrders()]);
    expect(message).toContain(
      `Recorder.handle lacks "${letters}". Have ${SETTING} include KEg$hxe.`,
    );
  });

  it('tries each class of data, under `prefix`, unseen by handlers, and leaves no key', async () => {
    const server = await startServer('KEA', NO_CONFIG);
    const [witness, written] = [server.client(), new Set()];
    witness.on('pmessage', (_pattern, _channel, key) => written.add(key));
    await witness.psubscribe('__keyevent@*');
    const handler = recorder(OnKeyChanged());
    const connection = { ...server.connection, db: 3, keyPrefix: 'shop:' };
    const { status } = await startApp({ connection, prefix: 'own:' }, [handler]);

    await witness.ping();
    expect(written.size).toBe('g$lshzxt'.length);
    for (const key of written) expect(key).toMatch(/^shop:own:probe:/);
    expect(status().nodes[0].unverified).toMatch(/^e(da?)?$/);
    const client = server.client(connection);
    expect(await client.dbsize()).toBe(0);
    await client.set('marker', 1);
    await handler.received(1);
    expect(handler.keys()).toEqual(['marker']);
  });

  it('reports class e as unverified', async () => {
    const server = await startServer('Kx', NO_CONFIG);
    const app = await startApp({ connection: server.url }, [recorder(OnKeyEvicted('a:*'))]);
    expect(app.status().nodes).toMatchObject([{ unverified: 'e' }]);
    expect(app.logs.map(({ message }) => message).join()).toContain('unverified: "e"');
  });

  it.each(['Kx', 'Ex', 'KEx'])(
    'is not `up` unproven where it may not write (%s)',
    async (flags) => {
      const server = await startServer(flags, NO_CONFIG);
      const handler = orders();
      const app = await startObserved({ connection: await asUser(server, '~order:* &* +@all') }, [
        handler,
      ]);
      expect(app.status()).toMatchObject({ state: 'degraded', nodes: [{ unverified: 'x' }] });

      const keys = [await expectExpiry(server, handler), await expectExpiry(server, handler)];
      expect(handler.keys()).toEqual(keys);
      expect(app.states).toEqual(['degraded', 'up']);
    },
  );

  it('takes no other event for proof that expiries are sent', async () => {
    const server = await startServer('Kg$', NO_CONFIG);
    const app = await startApp({ connection: await asUser(server, '~order:* &* +@all') }, [
      orders(),
    ]);

    await server.call('SET', 'order:1', '', 'EX', 3600);

    await until(() => app.status().deadlines === 1 && !app.status().scanning);
    await server.call('DEL', 'order:1');
    await until(() => app.status().deadlines === 0);
    expect(app.status().state).toBe('degraded');
  });

  it('runs again at a reconnect', async () => {
    const server = await startServer('Ex', NO_CONFIG);
    const handler = orders();
    const app = await startObserved({ connection: server.url }, [handler]);

    await server.restart({ args: NO_CONFIG });
    await until(() => app.status().problems.join().includes('Heroku'));
    expect(app.states.slice(1)).not.toContain('up');

    await server.restart({ args: [`--${SETTING}`, 'Kx', ...NO_CONFIG] });
    await until(() => app.gaps().length > 0);
    await expectExpiry(server, handler);
  });
});
