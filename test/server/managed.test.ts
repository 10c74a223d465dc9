import { describe, expect, it } from '@jest/globals';
import { OnKeyChanged } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { until } from '../support/index.js';
import { itFrom } from '../support/versions.js';
import {
  asUser,
  bootError,
  durableOrders,
  expectDelivery,
  expectExpiry,
  flagsOf,
  orders,
  SETTING,
  sorted,
  startObserved,
  startServer,
  subscriptionsOf,
  summary,
  warnings,
} from './helpers.js';

const without = (commands) => commands.split(' ').flatMap((name) => ['--rename-command', name, '']);

/** With Redis's own search for overdue keys held back, only the module's reads expire them. */
const stopActiveExpiry = (server) => server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);

async function expectBothWork(server, connection) {
  await stopActiveExpiry(server);
  const plain = orders();
  const plainApp = await startApp({ connection }, [plain]);
  await expectExpiry(server, plain);
  expect(plainApp.status().state).toBe('up');
  await plainApp.app.close();

  const durable = durableOrders();
  const app = await startApp({ connection }, [durable]);
  await expectExpiry(server, durable);
  await expectDelivery(app, durable);
  expect(app.status().state).toBe('up');
}

describe('with CONFIG GET but no SET', () => {
  const RULES = '~* &* +@all -config +config|get';

  it('handlers work on a value that is enough', async () => {
    const server = await startServer('KEA');
    await expectBothWork(server, await asUser(server, RULES));
  });

  it.each([
    ['', 'if-empty', orders, 'Kx', 'KEg$hxe'],
    ['', 'if-empty', durableOrders, 'Kg$hxe', 'KEg$hxe'],
    ['lE', 'merge', orders, 'x', 'lEx'],
  ])('boot fails on %p under %s (%#)', async (flags, configure, handler, letters, wanted) => {
    const server = await startServer(flags);
    const connection = await asUser(server, RULES);
    const { code, message } = await bootError({ connection, configure }, [handler()]);

    expect(code).toBe('MISCONFIGURED');
    expect(message).toContain(
      `${SETTING} is "${flags}", but Recorder.handle lacks "${letters}", and ` +
        `"CONFIG SET ${SETTING} ${wanted}" was refused (NOPERM `,
    );
    expect(message).toContain(`Have ${SETTING} include ${wanted}. ElastiCache: `);
    expect(await flagsOf(server)).toBe(sorted(flags));
  });

  it('an app without handlers boots on an empty value', async () => {
    const server = await startServer();
    const { status } = await startApp({ connection: await asUser(server, RULES) });
    expect(status().state).toBe('up');
  });
});

describe('handlers work, on time,', () => {
  it.each([
    ['', 'PSUBSCRIBE'],
    ['KEA', 'PSUBSCRIBE'],
    ['KEA', 'PSUBSCRIBE CONFIG'],
    ['', 'INFO CLIENT'],
    ['KEA', 'INFO CLIENT CONFIG HELLO PUBSUB PUBLISH'],
  ])('on %p where the server has no %s', async (flags, commands) => {
    const server = await startServer(flags, without(commands));
    await expectBothWork(server, server.url);
  });

  it.each([
    '&* +@all -psubscribe',
    '&* +@all -info -client',
    '&* +@all -@dangerous -@admin',
    '&__keyspace@0__:* +@all',
    '&__keyspace@0__:order:* +@all',
    '&__keyevent@0__:* +@all',
  ])('under the ACL %s', async (rules) => {
    const server = await startServer('KEA');
    await expectBothWork(server, await asUser(server, `~* resetchannels ${rules}`));
  });
});

describe('without PSUBSCRIBE', () => {
  it('@OnKeyChanged hears each event by name', async () => {
    const server = await startServer('KEA', without('PSUBSCRIBE'));
    const handler = recorder(OnKeyChanged('user:*'));
    await startApp({ connection: server.url }, [handler]);
    await server.admin.multi().sadd('user:1', 1).del('user:1').exec();
    await handler.received(2);
    expect(summary(handler)).toEqual(['sadd user:1', 'del user:1']);
  });

  it.each(['PSUBSCRIBE', 'PSUBSCRIBE CONFIG'])('K alone lacks E (no %s)', async (commands) => {
    const server = await startServer('Kx', without(commands));
    const { message } = await bootError({ connection: server.url });
    expect(message).toContain('Recorder.handle lacks "E"');
  });
});

itFrom('6.2')('works under an ACL with just the channel', async () => {
  const server = await startServer('KEA');
  const connection = await asUser(server, 'resetchannels &__keyevent@0__:expired +subscribe');
  const handler = orders();
  const app = await startObserved({ connection }, [handler]);

  await expectExpiry(server, handler);
  expect(app.states).toEqual(['degraded', 'up']);
  expect(await subscriptionsOf(server)).toEqual({
    channels: ['__keyevent@0__:expired'],
    patterns: 0,
  });
});

describe('under an ACL without key access', () => {
  it.each(['&* +@all', '~* &* +@all -@keyspace'])('%s warns once', async (rules) => {
    const server = await startServer('KEA');
    const handler = orders();
    const app = await startApp({ connection: await asUser(server, rules) }, [handler]);
    const aboutKeys = () => warnings(app).filter((line) => line.includes('Keys cannot be read'));

    await server.call('SET', 'order:later', 1, 'EX', 600);
    await until(() => aboutKeys().length > 0);
    await server.call('CLIENT', 'KILL', 'USER', 'app');
    await until(() => app.gaps().length > 0 && !app.status().scanning);
    await expectExpiry(server, handler);

    expect(aboutKeys()).toEqual([expect.stringContaining('or pass onTime: false')]);
    expect(app.status().state).toBe('up');
  });

  it('a durable group fails the boot', async () => {
    const server = await startServer('KEA');
    const connection = await asUser(server, '&* +@all');
    const { code, message } = await bootError({ connection }, [durableOrders()]);
    expect(code).toBe('MISCONFIGURED');
    expect(message).toMatch(/NOPERM .*Check this user's permissions$/);
  });
});

describe('without notifications', () => {
  const NO_PUBSUB = 'SUBSCRIBE PSUBSCRIBE PUBLISH PUBSUB';

  it.each(['PSUBSCRIBE', `CONFIG INFO CLIENT ${NO_PUBSUB}`])(
    'watch: false works where the server has no %s',
    async (commands) => {
      const server = await startServer('', without(commands));
      const handler = durableOrders({ watch: false });
      const app = await startApp({ connection: server.url }, [handler]);
      const producer = await startApp({ connection: server.url, workers: false });

      await expectDelivery(app, handler);
      await expectDelivery(producer, handler);
      expect(app.status().state).toBe('up');
      expect(app.status().nodes[0].flags ?? '').toBe('');
    },
  );

  it.each([NO_PUBSUB, `CONFIG ${NO_PUBSUB}`])(
    'others fail the boot without %s',
    async (commands) => {
      const server = await startServer('KEA', without(commands));
      for (const handler of [orders(), durableOrders()]) {
        const { code, message } = await bootError({ connection: server.url }, [handler]);
        expect(code).toBe('MISCONFIGURED');
        expect(message).toMatch(/subscribing was refused \(P?SUBSCRIBE __key.*unknown command/);
        expect(message).toContain('watch: false');
      }
    },
  );
});
