import fc from 'fast-check';
import { Pattern } from '../../lib/core/pattern.js';
import { OnKeyChanged, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';

const startWith = (flags) => startLazyServer({ args: ['--notify-keyspace-events', flags] });
const bytesOf = (key) => Buffer.from(key).toString('latin1');
const heard = ({ events }) => events.map(({ keyBuffer }) => bytesOf(keyBuffer)).sort();

describe.each(['KA', 'EA'])('with the flags %s', (flags) => {
  let server;
  beforeEach(async () => {
    server = await startWith(flags);
  });

  it('keys may have colons, dots, glob characters and any bytes', async () => {
    const binary = Buffer.from([0x6b, 0xff, 0x00, 0xc3, 0x28]);
    const keys = ['k:a:b:', 'k.a.*', 'k[1]?\\', 'k \r\n', 'kż😀', 'k__keyspace@1__:', '', binary];
    const [all, prefixed] = [OnKeyExpired(), OnKeyExpired('k*')].map((on) => recorder(on));
    await startApp({ connection: server.url }, [all, prefixed]);
    for (const key of keys) await server.call('SET', key, 'x', 'PX', 10);
    await all.received(keys.length);
    expect(heard(all)).toEqual(keys.map(bytesOf).sort());
    expect(heard(prefixed)).toEqual(heard(all).slice(1));
    expect(new Set(all.keys())).toEqual(new Set(keys.map(String)));
  });

  it('a pattern may begin with glob characters or other than ASCII', async () => {
    const expiries = recorder(OnKeyExpired(['a\\[1\\]\\*:<id>', 'é:<id>']));
    await server.call('SET', 'é:old', 'x', 'PX', 1);
    await startApp({ connection: server.url }, [expiries]);
    for (const key of ['a1:no', 'a[1]*:yes', 'é:new']) await server.call('SET', key, 'x', 'PX', 10);
    await expiries.received(3);
    expect(expiries.events.map(({ params }) => String(params.id)).sort()).toEqual([
      'new',
      'old',
      'yes',
    ]);
  });

  it('patterns and keys are relative to `keyPrefix`', async () => {
    const connection = { ...server.connection, keyPrefix: 'app[é]*:' };
    const client = server.client(connection);
    const values = [];
    const sets = recorder(OnKeySet(), async ({ key }) => values.push(await client.get(key)));
    const expiries = recorder(OnKeyExpired('order:<id>'));
    await startApp({ connection }, [sets, expiries]);
    await server.call('SET', 'order:1', 'of another app');
    await client.set('order:2', 'ours');
    await until(() => values.length > 0);
    await client.pexpire('order:2', 30);
    await expiries.received(1);
    expect(values).toEqual(['ours']);
    expect(expiries.events).toMatchObject([
      { key: 'order:2', keyBuffer: Buffer.from('order:2'), params: { id: '2' } },
    ]);
  });

  it('two services on different databases do not hear each other', async () => {
    const dbs = [1, 10];
    const services = dbs.map(() => recorder(OnKeyChanged()));
    for (const [n, db] of dbs.entries()) {
      await startApp({ connection: { ...server.connection, db } }, [services[n]]);
    }
    const clients = dbs.map((db) => server.client({ db }));
    for (const key of ['first', 'last']) {
      for (const [n, client] of clients.entries()) await client.set(`${key}:${dbs[n]}`, 'x');
    }
    await Promise.all(services.map((service) => service.received(2)));
    expect(services.map((service) => service.keys())).toEqual([
      ['first:1', 'last:1'],
      ['first:10', 'last:10'],
    ]);
  });

  it.each([
    [undefined, 'own:a'],
    ['own:', 'keyspace:a'],
  ])('handlers do not see the keys under the `prefix` %s', async (prefix, visible) => {
    const sets = recorder(OnKeySet());
    await startApp({ connection: server.url, prefix }, [sets]);
    await server.call('MSET', 'keyspace:a', 1, 'own:a', 1, 'last', 1);
    await until(() => sets.keys().includes('last'));
    expect(sets.keys()).toEqual([visible, 'last']);
  });

  it('many patterns, some within others, bring each event once', async () => {
    const keys = Array.from({ length: 40 }, (_, n) => `t${n}:x`);
    const sets = recorder(OnKeySet([...keys, 't1*', 'z']));
    await startApp({ connection: server.url }, [sets]);
    await server.call('MSET', ...[...keys, 't2:y', 'z'].flatMap((key) => [key, 1]));
    await until(() => sets.keys().includes('z'));
    expect(sets.keys()).toEqual([...keys, 'z']);
  });
});

it("the matcher agrees with the server's KEYS", async () => {
  const server = await startLazyServer();
  // Without the empty key, which the server matches with `*` but not with `**`.
  const byte = fc.constantFrom(...'aabbc:-^[]\\*?{\0\xc3\xa9\xff'.split(''));
  const keys = [
    ...new Set(
      fc.sample(fc.string({ unit: byte, minLength: 1, maxLength: 4 }), {
        seed: 9,
        numRuns: 400,
      }),
    ),
  ];
  await server.call('MSET', ...keys.flatMap((key) => [Buffer.from(key, 'latin1'), 1]));
  const unit = fc.constantFrom(...'aabc:-^[[]]\\***??{é'.split(''), '[a-c]', '[^a]', '[b-', '\\<');
  // How a range orders bytes above 127 depends on the server's processor.
  const sources = fc
    .string({ unit, minLength: 1, maxLength: 7 })
    .filter((source) => !/é-|-é|\\\\</.test(source));
  const property = fc.asyncProperty(sources, async (source) => {
    const pattern = new Pattern(source);
    const found = await server.admin.keysBuffer(source);
    expect(keys.filter((key) => pattern.match(key)).sort()).toEqual(found.map(bytesOf).sort());
  });
  await fc.assert(property, { seed: 10, numRuns: 1500 });
});
