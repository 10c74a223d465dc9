import { describe, expect, it } from '@jest/globals';
import { OnHashFieldExpired, OnKeyChanged } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { serverVersion, until } from '../support/index.js';
import {
  asUser,
  bootError,
  flagsOf,
  isRedis,
  NO_CONFIG,
  sorted,
  startServer,
  summary,
} from './helpers.js';

const { isValkey, atLeast } = serverVersion;
const when = (condition) => (condition ? describe : describe.skip);
const sessions = () => recorder(OnHashFieldExpired('session:<id>'));

/** Lets the fields expire, and gives the events that came before those of a later marker. */
async function expireFields(server, handler, fields) {
  const expire = async (key, names) => {
    await server.call('HSET', key, 'kept', 1, ...names.flatMap((name) => [name, 1]));
    await server.call('HPEXPIRE', key, 20, 'FIELDS', names.length, ...names);
    await until(async () => (await server.call('HLEN', key)) === 1);
  };
  await Promise.all([expire('other:1', fields), expire('session:a|1', fields)]);
  await expire('session:marker', ['f']);
  await until(() => handler.keys().includes('session:marker'));
  return handler.events.filter(({ key }) => key !== 'session:marker');
}

const EVENT = { type: 'hexpired', key: 'session:a|1', db: 0, params: { id: 'a|1' } };

when(atLeast(isValkey ? '9.0' : '7.4'))('@OnHashFieldExpired', () => {
  it.each([
    ['Khx', []],
    ['Ehx', []],
    ['KEA', []],
    ['KEA', NO_CONFIG],
  ])('is called once, without fields, under %s %j', async (flags, args) => {
    const server = await startServer(flags, args);
    const handler = sessions();
    await startApp({ connection: server.url }, [handler]);
    const events = await expireFields(server, handler, ['token']);
    expect(events).toMatchObject([EVENT]);
    expect(events[0].fields).toBeUndefined();
  });

  it('gets the least flags that this server needs', async () => {
    const server = await startServer();
    const handler = sessions();
    await startApp({ connection: server.url, flags: '' }, [handler]);
    expect(await flagsOf(server)).toBe(sorted(isValkey ? 'Khx' : isRedis('8.8') ? 'KhT' : 'Kh'));
    expect(await expireFields(server, handler, ['token'])).toMatchObject([EVENT]);
  });
});

when(isValkey && atLeast('9.0'))('on Valkey', () => {
  it.each([
    ['Kh', 'x'],
    ['Kx', 'h'],
  ])('%s lacks %s', async (flags, letter) => {
    const server = await startServer(flags);
    const { message } = await bootError({ connection: server.url }, [sessions()]);
    expect(message).toContain(`Recorder.handle lacks "${letter}"`);
  });

  it('a deadline in the past is an expiry too', async () => {
    const server = await startServer();
    const handler = sessions();
    await startApp({ connection: server.url, flags: '' }, [handler]);
    await server.call('HSET', 'session:1', 'kept', 1, 'token', 1);
    await server.call('HPEXPIREAT', 'session:1', 1, 'FIELDS', 1, 'token');
    await handler.received(1);
    expect(summary(handler)).toEqual(['hexpired session:1']);
  });
});

when(isRedis('8.8'))('on Redis 8.8', () => {
  it.each(['KhT', 'KhS', 'KhV', 'EhT', 'KEhSTIV'])('%s names each field once', async (flags) => {
    const server = await startServer(flags);
    const handler = sessions();
    const { status } = await startApp({ connection: server.url }, [handler]);
    const fields = ['a,b|c', '3:x', 'é'];
    const events = await expireFields(server, handler, fields);

    for (const event of events) expect(event).toMatchObject(EVENT);
    expect(events.flatMap((event) => event.fields).sort()).toEqual([...fields].sort());
    expect(status().counters.malformed).toBe(0);
    expect(await flagsOf(server)).toBe(sorted(flags));
  });

  it('other handlers get the event once too', async () => {
    const server = await startServer('KEAS');
    const changes = recorder(OnKeyChanged('session:*'));
    await startApp({ connection: server.url }, [sessions(), changes]);
    const events = await expireFields(server, changes, ['token']);
    expect(summary({ events })).toEqual(['hset session:a|1', 'hexpired session:a|1']);
  });

  it('an ACL without the channels of fields still gives the event', async () => {
    const server = await startServer('KhT');
    const connection = await asUser(server, '&__keyspace@0__:* +@all');
    const handler = sessions();
    await startApp({ connection }, [handler]);
    expect(await expireFields(server, handler, ['token'])).toMatchObject([EVENT]);
  });
});
