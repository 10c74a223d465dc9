import { gzipSync } from 'node:zlib';
import { UnrecoverableError } from '../../lib/index.js';
import { RedisServer } from '../support/index.js';
import {
  bringForward,
  drained,
  heardAll,
  holds,
  LATER,
  orders,
  SOON,
  startShop,
  valuesOf,
} from './shop.js';

const MIB = 1024 * 1024;

let server, other;
beforeEach(async () => {
  server = await RedisServer.start();
  other = server.client();
});

/** Gives the key a TTL as another client would, and returns what the handler gets. */
async function deliveredValue(shop, meanwhile = async () => {}) {
  await other.expire('order:1', 3600);
  await holds(shop, { scheduled: 1 });
  await meanwhile();
  await heardAll(server);
  await other.pexpire('order:1', 30);
  await drained(shop);
  expect(shop.events).toHaveLength(1);
  return shop.events[0].value;
}

it('keeps any text', async () => {
  const shop = await startShop(server);
  const values = { 'order:1': '', 'order:2': 'žluťoučký 🍵\0\r\n"\\', 'order:3': 'x'.repeat(MIB) };

  for (const [key, value] of Object.entries(values)) await shop.keys.set(key, value, SOON);
  await drained(shop);

  expect(valuesOf(shop.events)).toEqual(values);
});

const EVERY_BYTE = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const GZIP = gzipSync(orders(1000).join());
/** `{ id: 255 }` */
const MSGPACK = Buffer.from('81a26964ccff', 'hex');
const TEXT = Buffer.from('žluťoučký');
const fieldsOf = (count) => orders(count).map((name) => [Buffer.from(name), MSGPACK]);
const inOrder = (value) =>
  Array.isArray(value) ? value.toSorted(([a], [b]) => Buffer.compare(a, b)) : value;

it('gives exact bytes, and never altered text, in get(), events and dead letters', async () => {
  const shop = await startShop(server, {
    body: () => Promise.reject(new UnrecoverableError('No')),
  });
  const strings = [MSGPACK, EVERY_BYTE, GZIP, TEXT.subarray(0, 1)];
  const hashes = [
    [[MSGPACK, TEXT]],
    [
      [Buffer.from('zip'), GZIP],
      [EVERY_BYTE, EVERY_BYTE],
    ],
    fieldsOf(1000),
  ].map((fields) => [...fields, [Buffer.from('text'), TEXT]]);
  const expected = {};
  for (const [n, valueBuffer] of strings.entries()) {
    await shop.keys.set(`order:own-${n}`, valueBuffer, LATER);
    await other.set(`order:string-${n}`, valueBuffer, 'EX', 3600);
    expected[`order:own-${n}`] = expected[`order:string-${n}`] = { value: undefined, valueBuffer };
  }
  for (const [n, fields] of hashes.entries()) {
    await other
      .multi()
      .hset(`order:hash-${n}`, ...fields.flat())
      .expire(`order:hash-${n}`, 3600)
      .exec();
    expected[`order:hash-${n}`] = { value: { text: 'žluťoučký' }, valueBuffer: inOrder(fields) };
  }
  const names = Object.keys(expected);
  const byKey = (items) =>
    Object.fromEntries(
      items.map(({ key, value, valueBuffer }) => [
        key,
        { value, valueBuffer: inOrder(valueBuffer) },
      ]),
    );
  await holds(shop, { scheduled: names.length });

  const pending = names.map(async (key) => ({ key, ...(await shop.keys.get(key)) }));
  expect(byKey(await Promise.all(pending))).toEqual(expected);
  await bringForward(shop, names);
  await holds(shop, { dead: names.length });

  expect(byKey(shop.events)).toEqual(expected);
  expect(byKey((await shop.groups.deadLetters('orders')).items)).toEqual(expected);
});

it('gives a hash as an object, as it was last', async () => {
  const shop = await startShop(server);
  await other.hset('order:1', 'gone', '', 'count', 1, '__proto__', 'plain', 'ü"\n', '🍵\0/');

  const value = await deliveredValue(shop, async () => {
    await other.hdel('order:1', 'gone');
    await other.hincrby('order:1', 'count', 2);
  });

  expect(Object.entries(value)).toEqual([
    ['count', '3'],
    ['__proto__', 'plain'],
    ['ü"\n', '🍵\0/'],
  ]);
});

it('gives all of a hash with many fields', async () => {
  const shop = await startShop(server);
  const fields = Object.fromEntries(Array.from({ length: 2000 }, (_, i) => [`f${i}`, `${i}`]));
  await other.hset('order:1', fields);

  expect(await deliveredValue(shop)).toEqual(fields);
});

it.each([
  ['a string above 1 MiB', ['SET', 'order:1', 'x'.repeat(MIB + 1)]],
  ['a hash above 1 MiB', ['HSET', 'order:1', 'a', 'x'.repeat(MIB / 2), 'b', 'x'.repeat(MIB / 2)]],
  ['a list', ['RPUSH', 'order:1', 'tea']],
])('gives no value for %s', async (_, command) => {
  const shop = await startShop(server);
  await other.call(...command);

  expect(await deliveredValue(shop)).toBeUndefined();
});

it('gives no stale value for a string that has outgrown 1 MiB', async () => {
  const shop = await startShop(server);
  await other.set('order:1', 'small');

  const value = await deliveredValue(shop, () => other.append('order:1', 'x'.repeat(MIB)));

  expect(value).toBeUndefined();
});

it('keeps no copy with value: false', async () => {
  const shop = await startShop(server, { value: false });
  await shop.keys.set('order:1', 'secret', LATER);

  const value = await deliveredValue(shop, async () => {
    await other.append('order:1', ' secret');
    await heardAll(server);
    expect(await other.hget('keyspace:{all}/orders/records', 'order:1')).not.toContain('secret');
  });

  expect(value).toBeUndefined();
});
