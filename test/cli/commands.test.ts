import { handler } from '../durable/shop.js';
import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { HOUR_MS, jsonShell, shell, startShop } from './shell.js';

async function start() {
  const server = await RedisServer.start();
  const shop = await startShop({ connection: server.url });
  const env = { REDIS_URL: server.url };
  const text = (...args) => shell(args, env);
  const json = jsonShell([], env);
  const idOf = async (key) => (await json('show', key)).items[0].id;
  return { ...shop, server, env, text, json, idOf };
}

const cells = (stdout) => stdout.split('\n').map((line) => line.trim().split(/ {2,}/));

test('status shows the settings and the counts', async () => {
  const { server, text, json } = await start();
  await server.call('CONFIG', 'SET', 'maxmemory', '100mb');
  await server.call('CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
  const [, flags] = await server.call('CONFIG', 'GET', 'notify-keyspace-events');

  const [, node, , titles, group] = cells((await text('status')).stdout);
  const [address, version] = [`127.0.0.1:${server.port}`, expect.stringContaining(server.version)];
  expect(node).toEqual([address, 'up', version, flags, 'volatile-lru', '100 MB', 'off']);
  expect(Object.fromEntries(titles.map((title, index) => [title, group[index]]))).toEqual({
    GROUP: 'orders',
    PAUSED: 'no',
    WORKERS: '1',
    SCHEDULED: '1',
    RETRYING: '1',
    DUE: '0',
    RUNNING: '0',
    DEAD: '1',
    'OLDEST DUE': '-',
    PATTERNS: 'order:*',
  });
  const stats = { scheduled: 2, retrying: 1, patterns: ['order:*'] };
  await startApp({ connection: server.url }, [handler({ pattern: 'order:*' })]);
  expect((await json('status')).groups).toMatchObject([{ ...stats, workers: 2 }]);
});

test('entries filters by state, and its printed cursor leads to the next page', async () => {
  const { text, json } = await start();
  const { items } = await json('entries', 'orders', '--state', 'retrying');
  expect(items).toMatchObject([{ key: 'order:failing', state: 'retrying', attempts: 1 }]);

  const first = (await text('entries', 'orders', '--limit', '2')).stdout;
  const second = (await text('entries', 'orders', /--cursor=\S+/.exec(first)[0])).stdout;
  expect(first.match(/order:\w+/g)).toEqual(['order:failing', 'order:later']);
  expect(cells(second)[1].slice(1, 3)).toEqual(['order:dead', 'dead']);
  expect(second).not.toContain('--cursor');
});

test('show tells what became of a key, with the cause of its error', async () => {
  const { text } = await start();
  const { stdout } = await text('show', 'order:failing');
  expect(stdout).toMatch(/^Group +orders\n[^]*^State +retrying\n[^]*^Attempts +1\n/m);
  expect(stdout).toMatch(/^Error +Payment failed.*database is down$/m);
  expect(stdout).toMatch(/^Next call .*\(in \d+ min\)$/m);
  expect((await text('show', 'order:none')).stdout).toContain('No group has an entry');
});

test("a deadline beyond JavaScript's dates is shown as never", async () => {
  const { keys, text } = await start();
  await keys.set('order:far', '', { at: new Date(8.64e15) });
  await keys.extend('order:far', HOUR_MS);
  expect((await text('show', 'order:far')).stdout).toMatch(/^Expires +never$/m);
  expect((await text('entries', 'orders')).stdout).not.toContain('NaN');
});

test('values are printed only when asked for, and bytes stay exact', async () => {
  const { keys, text, json } = await start();
  for (const command of [
    ['entries', 'orders'],
    ['show', 'order:later'],
  ]) {
    for (const format of [[], ['--json']]) {
      expect((await text(...command, ...format)).stdout).not.toMatch(/private|value/i);
      expect((await text(...command, ...format, '--values')).stdout).toContain('private later');
    }
  }
  await keys.set('order:bytes', Buffer.from([0xff, 0]), { ttlMs: HOUR_MS });
  expect((await text('show', 'order:bytes', '--values')).stdout).toContain('base64:/wA=');
  const [item] = (await json('show', 'order:bytes', '--values')).items;
  expect([item.value, item.valueBase64]).toEqual([undefined, '/wA=']);
});

test('control characters in keys, errors and values are escaped', async () => {
  const { keys, reaches, text, json } = await start();
  const key = 'order:dead\x1b[2J\n\x9b\u202e\x7f\u{e0041}';
  await keys.set(key, key, { ttlMs: 0 });
  await reaches({ dead: 2 });

  for (const command of [
    ['entries', 'orders'],
    ['show', key],
    ['show', key, '--json'],
  ]) {
    const { stdout } = await text(...command, '--values');
    expect(stdout).toContain('order:dead\\u001b[2J\\n\\u009b\\u202e\\u007f\\udb40\\udc41');
    expect(stdout).toMatch(/^[ -~\n]+$/);
  }
  expect((await text('pause', key)).stderr).toMatch(/^[ -~]+\n$/);
  expect((await json('show', key, '--values')).items).toMatchObject([{ key, value: key }]);
});

test('retry and replay run failed work again', async () => {
  const { mend, reaches, json, idOf } = await start();
  mend();
  expect(await json('retry', 'orders')).toEqual({ group: 'orders', count: 1 });
  await reaches({ scheduled: 1, retrying: 0, due: 0, running: 0, dead: 1 });
  expect(await json('replay', 'orders', await idOf('order:dead'))).toMatchObject({ count: 1 });
  await reaches({ scheduled: 1, due: 0, running: 0, dead: 0 });
});

test('pause holds the group until resume', async () => {
  const { keys, orders, mend, reaches, json } = await start();
  mend();
  await json('pause', 'orders');
  await keys.set('order:held', '', { ttlMs: 0 });
  await reaches({ paused: true, due: 1 });
  expect((await json('status')).groups).toMatchObject([{ paused: true, due: 1 }]);
  expect(orders.keys()).not.toContain('order:held');

  await json('resume', 'orders');
  await until(() => orders.keys().includes('order:held'));
});

test('what is queued says so if nothing will run it', async () => {
  const { app, text } = await start();
  await text('pause', 'orders');
  for (const line of ['retry orders', 'replay orders --key order:dead', 'fire order:later']) {
    expect((await text(...line.split(' '))).stdout).toMatch(/paused.*resume orders/);
  }
  await app.close();
  expect((await text('resume', 'orders')).stdout).toContain('no worker');
});

test('deleting many needs --yes, and deleting one does not', async () => {
  const { app, reaches, text, json, idOf } = await start();
  for (const command of ['discard', 'remove']) {
    const { code, stderr } = await text(command, 'orders');
    expect([code, stderr]).toEqual([2, expect.stringMatching(/would delete .*\d entr.*--yes/)]);
  }
  await reaches({ retrying: 1, dead: 1 });
  await json('discard', 'orders', await idOf('order:failing'));
  await json('discard', 'orders', '--yes');
  await reaches({ scheduled: 1, retrying: 0, dead: 0 });

  expect((await text('remove', 'orders', '--yes')).stderr).toContain('has a worker');
  await app.close();
  await json('remove', 'orders', '--yes');
  expect((await json('status')).groups).toEqual([]);
});

test('progress is shown on a terminal only', async () => {
  const { env, reaches } = await start();
  expect((await shell(['replay', 'orders'], env)).stderr).toBe('');
  await reaches({ dead: 1 });
  const { stdout, stderr } = await shell(['replay', 'orders'], env, true);
  expect(stderr).toBe('\r\x1b[K1 so far...\r\x1b[K');
  expect(stdout).toBe('Queued 1 entry of orders.\n');
});

test('bad input names its cause and changes nothing', async () => {
  const { app, server, text, idOf } = await start();
  const [dead, scheduled] = [await idOf('order:dead'), await idOf('order:later')];
  await app.close();
  const before = await server.call('INFO', 'persistence');
  const cases: [string, RegExp][] = [
    ...['entries', 'retry', 'replay', 'discard', 'pause', 'resume', 'remove'].map(
      (command): [string, RegExp] => [`${command} other`, /named "other".*\["orders"\]/],
    ),
    ['remove other --yes', /named "other"/],
    ['entries orders --state gone', /--state must be one of scheduled, .*"gone"/],
    ['entries orders --limit 0', /--limit must be .* 1 to 1000; received 0/],
    ['entries orders --limit ten', /--limit must be .*"ten"/],
    ['entries orders --cursor nonsense', /cursor.*"nonsense"/],
    ['retry orders order:1', /id .*--key.*"order:1"/],
    [`retry orders ${dead}`, /is dead, and retry takes .*retrying/],
    [`replay orders ${scheduled}`, /is scheduled, and replay takes .*dead/],
    [`discard orders ${scheduled}`, /is scheduled, and discard takes .*due.*cancel KEY/],
    ['discard orders --key order:later', /"order:later" is scheduled/],
    ['discard orders --key order:none', /"order:none" is gone/],
    [`discard orders ${'z'.repeat(21)}`, /"z+" is gone/],
    [`discard orders ${scheduled} --key order:dead`, /is gone/],
    ...['show', 'discard orders --key'].flatMap((command): [string, RegExp][] => [
      [`${command} order:*`, /exact key.*entries GROUP/],
      [`${command} orders:1`, /No durable group matches .*"order:\*"/],
    ]),
    ...['30', '0s', '1w', 'm', '1h30', '99999999999d'].map((duration): [string, RegExp] => [
      `extend order:later ${duration}`,
      /such as .*30m/,
    ]),
    ['cancel orders:1', /No durable group matches .*"order:\*"/],
    ['cancel order:later --prefix other:', /No durable group matches.* --prefix/],
    ['show order:later --prefix other:', /No durable group is registered.* --prefix/],
    ['entries orders --prefix other:', /No durable group is registered.* --prefix/],
    ['status --prefix {a}', /prefix must be .*without braces/],
  ];
  for (const [line, cause] of cases) {
    const failure = { line, code: 2, stdout: '', stderr: expect.stringMatching(cause) };
    expect({ line, ...(await text(...line.split(' '))) }).toEqual(failure);
  }
  const changes = (info) => /rdb_changes_since_last_save:\d+/.exec(info)[0];
  expect(changes(await server.call('INFO', 'persistence'))).toBe(changes(before));
});
