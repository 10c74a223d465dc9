import { beforeAll, describe, expect, it } from '@jest/globals';
import { OnKeyChanged, OnKeyEvent, OnKeyEvicted, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { ALL_CHANNELS, serverVersion, until } from '../support/index.js';
import {
  bootError,
  durableOrders,
  expectExpiry,
  flagsOf,
  isRedis,
  orders,
  rawFlagsOf,
  setFlags,
  SETTING,
  sorted,
  startServer,
  summary,
} from './helpers.js';

const MODES = ['if-empty', 'merge', 'never'];

let server;
beforeAll(async () => {
  server = await startServer();
});

async function startWith(flags, options, providers) {
  await setFlags(server, flags);
  return startApp({ connection: server.url, ...options }, providers);
}

async function failWith(flags, options, providers) {
  await setFlags(server, flags);
  const error = await bootError({ connection: server.url, ...options }, providers);
  expect(error.code).toBe('MISCONFIGURED');
  return error.message;
}

const lacking = (value, letters, fix) =>
  `Redis at ${server.host}:${server.port}: ${SETTING} is "${value}", but Recorder.handle lacks ` +
  `"${letters}". Run "CONFIG SET ${SETTING} ${fix}" and put that into the server's ` +
  `configuration, or pass configure: 'merge'`;

/** A user whose every `CONFIG SET` is refused and logged, even one that would change nothing. */
async function watchWrites() {
  const user = [
    'ACL',
    'SETUSER',
    'reader',
    'reset',
    'on',
    'nopass',
    '~*',
    ...ALL_CHANNELS,
    '+@all',
  ];
  await server.call(...user, '-config', '+config|get');
  await server.call('ACL', 'LOG', 'RESET');
  return {
    connection: { ...server.connection, username: 'reader', password: 'any' },
    attempts: () => server.call('ACL', 'LOG'),
  };
}

describe('an empty setting', () => {
  it.each([undefined, 'if-empty', 'merge'])('is filled under configure: %s', async (configure) => {
    const handler = orders();
    const { status, logs } = await startWith('', { configure }, [handler]);
    const value = await rawFlagsOf(server);

    expect(sorted(value)).toBe(sorted('KEg$hxe'));
    expect(status()).toMatchObject({ state: 'up', nodes: [{ flags: value, unverified: '' }] });
    expect(logs.map(({ message }) => message).join()).toContain(`${SETTING} set to "${value}"`);
    await expectExpiry(server, handler);
  });

  it("fails the boot under 'never', with a fix that works", async () => {
    expect(await failWith('', { configure: 'never' })).toBe(lacking('', 'Kx', 'Kx'));
    expect(await flagsOf(server)).toBe('');

    const handler = orders();
    await startWith('Kx', { configure: 'never' }, [handler]);
    await expectExpiry(server, handler);
  });

  it.each([
    ['', OnKeyExpired('order:*'), 'Kx'],
    ['', OnKeyExpired(), 'Ex'],
    ['', OnKeyEvicted('order:*'), 'Ke'],
    ['', OnKeyExpired('order:*', { durable: { group: 'close' } }), 'Kg$hxe'],
    ['El', OnKeyExpired('order:*'), 'Elx'],
    ['s', OnKeySet('order:*'), 'Ks$'],
    [undefined, OnKeyEvent('lpush', 'jobs:*'), 'KEg$hxel'],
    [undefined, OnKeyChanged('user:*'), 'KEA'],
  ])('gets flags: %p and what the handler needs besides (%#)', async (flags, decorator, value) => {
    await startWith('', { flags }, [recorder(decorator)]);
    expect(await flagsOf(server)).toBe(sorted(value));
  });

  (isRedis('8.8') ? it.skip : it)('stays if the server does not know a letter', async () => {
    const message = await failWith('', { flags: 'KxV' });
    expect(message).toContain(`"CONFIG SET ${SETTING} KxV" was refused (ERR `);
    expect(await flagsOf(server)).toBe('');
  });

  it('is left alone by a process without workers', async () => {
    const { status } = await startWith('', { workers: false }, [orders()]);
    expect(status().state).toBe('up');
    expect(await flagsOf(server)).toBe('');
  });
});

describe.each(MODES)('a value that is enough, under configure: %s', (configure) => {
  it.each(['Ex', 'xE', 'Kx', 'KEA', 'Kxge$'])('%s is not written, and works', async (flags) => {
    const { connection, attempts } = await watchWrites();
    const handler = orders();
    const { status } = await startWith(flags, { connection, configure }, [handler]);

    await expectExpiry(server, handler);
    expect(status().state).toBe('up');
    expect(await flagsOf(server)).toBe(sorted(flags));
    expect(await attempts()).toEqual([]);
  });
});

it('hears all that Kxge$ sends', async () => {
  const own = await startServer('Kxge$', ['--maxmemory-policy', 'volatile-ttl']);
  const types = ['set', 'del', 'expire', 'expired', 'evicted', 'rename_from', 'rename_to'];
  const handler = recorder(OnKeyEvent(types, 'k:*'));
  await startApp({ connection: own.url }, [handler]);

  await own.call('SET', 'k:a', 1);
  await own.call('RENAME', 'k:a', 'k:b');
  await own.call('DEL', 'k:b');
  await own.call('SET', 'k:c', 1, 'PX', 1);
  await handler.received(7);
  await own.call('SET', 'k:d', 1, 'EX', 600);
  await own.call('CONFIG', 'SET', 'maxmemory', 1);
  await until(async () => (await own.call('DBSIZE')) === 0);
  await handler.received(10);

  expect(summary(handler).sort()).toEqual(
    [
      ['set k:a', 'rename_from k:a', 'rename_to k:b', 'del k:b'],
      ['set k:c', 'expire k:c', 'expired k:c', 'set k:d', 'expire k:d', 'evicted k:d'],
    ]
      .flat()
      .sort(),
  );
  expect(await flagsOf(own)).toBe(sorted('Kxge$'));
});

describe('a value that is not enough', () => {
  it.each(['if-empty', 'never'])('stays, and fails the boot under %s', async (configure) => {
    expect(await failWith('Elg', { configure })).toBe(lacking('glE', 'x', 'glEx'));
    expect(await flagsOf(server)).toBe(sorted('Elg'));
  });

  it('lacks a channel if it has only classes', async () => {
    expect(await failWith('gx')).toBe(lacking('gx', 'K', 'gxK'));
  });

  it('is not enough for a durable group without g$hxe, which is then not registered', async () => {
    await server.call('FLUSHALL');
    expect(await failWith('Ex', {}, [durableOrders()])).toBe(lacking('xE', 'g$he', 'xEg$he'));
    expect(await server.call('KEYS', '*')).toEqual([]);
  });

  it('names each handler that lacks something, and no other', async () => {
    class Shop {
      expired() {}
      written() {}
      pushed() {}
    }
    OnKeyExpired('a:*')(Shop.prototype, 'expired', {});
    OnKeySet('a:*')(Shop.prototype, 'written', {});
    OnKeyEvent('lpush', 'a:*')(Shop.prototype, 'pushed', {});

    const message = await failWith('El', {}, [Shop]);
    expect(message).toContain('but Shop.expired lacks "x", Shop.written lacks "$". Run');
    expect(message).toContain(`"CONFIG SET ${SETTING} lEx$"`);
  });

  it.each([
    ['Elg', 'Elgx'],
    ['Kzm', 'Kzmx'],
    ['x', 'Kx'],
  ])("%s becomes %s under 'merge'", async (before, after) => {
    const handler = orders();
    await startWith(before, { configure: 'merge' }, [handler]);
    expect(await flagsOf(server)).toBe(sorted(after));
    await expectExpiry(server, handler);
  });
});

(serverVersion.atLeast('7.0') ? describe : describe.skip)('flags that CONFIG GET hides', () => {
  const hidden = isRedis('8.2') ? 'noc' : 'n';
  const misses = () => recorder(OnKeyEvent('keymiss', 'user:*'));

  /** Asks the server itself, by causing each event. */
  async function hiddenFlagsOn() {
    const [listener, heard] = [server.client(), new Set()];
    listener.on('message', (_channel, type) => heard.add(type));
    await listener.subscribe('__keyspace@0__:trial');
    await server.admin.multi().hset('trial', 'f', 1).set('trial', 1).del('trial').exec();
    await until(() => heard.has('del'));
    const letters = { new: 'n', overwritten: 'o', type_changed: 'c' };
    return Object.entries(letters)
      .flatMap(([type, letter]) => (heard.has(type) ? letter : []))
      .join('');
  }

  it.each([hidden, ''])("stay %p under 'merge'", async (letters) => {
    await startWith(`KEA${letters}`, { configure: 'merge' }, [misses()]);
    expect(await flagsOf(server)).toContain('m');
    expect(await hiddenFlagsOn()).toBe(letters);
  });

  it("stay where they cannot be probed under 'merge'", async () => {
    const rules = ['reset', 'on', 'nopass', ...ALL_CHANNELS, '+@all'];
    await server.call('ACL', 'SETUSER', 'keyless', ...rules);
    const connection = { ...server.connection, username: 'keyless', password: 'any' };
    await startWith(`KEA${hidden}`, { connection, configure: 'merge' }, [misses()]);
    expect(await hiddenFlagsOn()).toBe(hidden);
  });

  it.each(['if-empty', 'never'])('are part of the fix under %s', async (configure) => {
    const message = await failWith(`KEA${hidden}`, { configure }, [misses()]);
    expect(message).toBe(lacking('AKE', 'm', `AKE${hidden}m`));
  });

  it.each(MODES)('count as on under %s', async (configure) => {
    const handler = recorder(OnKeyEvent('new', `${configure}:*`));
    await startWith('KEAn', { configure }, [handler]);
    await server.call('SET', `${configure}:1`, 1);
    await handler.received(1);
    expect(summary(handler)).toEqual([`new ${configure}:1`]);
  });

  it('are missed when they are off', async () => {
    const message = await failWith('KEA', {}, [recorder(OnKeyEvent('new', 'user:*'))]);
    expect(message).toBe(lacking('AKE', 'n', 'AKEn'));
  });
});
