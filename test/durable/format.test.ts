// Released ledgers look like this. If a change breaks this test, it needs a new format number.
import { RedisServer } from '../support/index.js';
import { drained, holds, startProducer, startShop } from './shop.js';

const BASE = 'keyspace:{all}:';
const [DUE, RECORDS, LEASES, DEAD] = ['due', 'records', 'leases', 'dead'].map(
  (name) => `${BASE}orders:${name}`,
);
const NONCE = '0lq2x7k00000abcdef';
const DEFINITION = '{"patterns":["order:<id>"],"value":true,"watch":true}';

/** 1,700,000,000,000 and 4,000,000,000,000 as doubles. */
const [PAST, FUTURE] = ['\x42\x78\xbc\xfe\x56\x80\0\0', '\x42\x8d\x1a\x94\xa2\0\0\0'];

/** Field, content, and the sorted set that names it, with score and member. */
const ENTRIES = [
  ['order:1', `${PAST}\0${NONCE}001spending`, DUE, 1.7e12],
  ['order:2', `${FUTURE}\x01${NONCE}002sevicted`, DUE, 4e12],
  ['order:3', `${PAST}\x02${NONCE}003h[["item","tea"]]`, DUE, 1.7e12],
  [
    `${BASE}${NONCE}0042:order:4`,
    `\0\0\0\x27\0\0\0\x02\0\0\0\0\x07\0\0order:4${PAST}\0${NONCE}004sretrying`,
    DUE,
    1.7e12 + 4000,
  ],
  [
    `${BASE}lease:${NONCE}`,
    `\0\0\0\x25\0\0\0\x01\0\0\0\0\x07\0\0order:5${PAST}\0${NONCE}005sleased` +
      `\0\0\0\x1e\0\0\0\x03\x01\0\0\0\x07\0\0order:6${PAST}\0${NONCE}006`,
    LEASES,
    1.7e12 + 10_000,
    NONCE,
  ],
  [
    `${BASE}dead:f${NONCE}007`,
    `\0\0\0\x23\0\0\0\x1e\0\0\0\0\x07\0\x04order:7boom${PAST}\0${NONCE}007sdead`,
    DEAD,
    0,
    `f${NONCE}007`,
  ],
];

async function writeLedger(server) {
  const group = JSON.stringify({ [DEFINITION]: { retired: false, workers: { gone: 1.7e12 } } });
  const registry = { format: 1, epoch: 'first', revision: 'first', 'group:orders': group };
  await server.admin.hset('keyspace:{groups}', registry);
  for (const [field, content, set, score, member = field] of ENTRIES) {
    await server.call('HSET', RECORDS, field, Buffer.from(content, 'latin1'));
    await server.call('ZADD', set, score, member);
    for (const name of ['orders', '*']) {
      await server.call('HINCRBY', `${BASE}size`, name, 2 * field.length + content.length + 160);
    }
  }
}

describe('format 1', () => {
  it('opens, and is delivered whole', async () => {
    const server = await RedisServer.start();
    await writeLedger(server);
    const producer = await startProducer(server);
    const expiredAt = new Date(1.7e12);

    expect(await producer.groups.stats('orders')).toEqual({
      scheduled: 1,
      due: 5,
      running: 0,
      dead: 1,
    });
    expect((await producer.groups.deadLetters('orders')).items).toMatchObject([
      { id: `${NONCE}007`, key: 'order:7', value: 'dead', attempts: 30, error: 'boom', expiredAt },
    ]);

    const shop = await startShop(server);
    await holds(shop, { scheduled: 1, dead: 1 });
    expect(await shop.keys.expire('order:2', { at: expiredAt })).toBe(true);
    expect(await shop.groups.replay('orders', `${NONCE}007`)).toBe(1);
    await drained(shop);

    const calls = [
      ['pending', 1],
      ['evicted', 1],
      [{ item: 'tea' }, 1],
      ['retrying', 3],
      ['leased', 2],
      [undefined, 4],
      ['dead', 1],
    ].map(([value, attempt], i) => {
      return { key: `order:${i + 1}`, id: `${NONCE}00${i + 1}`, value, attempt, expiredAt };
    });
    expect(shop.events.toSorted((a, b) => a.key.localeCompare(b.key))).toMatchObject(calls);
    expect(await server.call('EXISTS', RECORDS, DUE, LEASES, DEAD, `${BASE}size`)).toBe(0);
  });

  it('is what gets written', async () => {
    const server = await RedisServer.start();
    const shop = await startShop(server, {
      body: () => Promise.reject(new Error('boom')),
      attempts: 1,
    });
    const read = async (field) =>
      (await server.admin.hgetBuffer(RECORDS, field)).toString('latin1');

    await shop.keys.set('order:2', 'tea', { at: new Date(4e12) });
    await shop.keys.set('order:7', 'dead', { at: new Date(1.7e12) });
    await holds(shop, { scheduled: 1, dead: 1 });

    const [{ id }] = shop.events;
    const record = await read('order:2');
    expect(id).toMatch(/^[\da-z]{9}000[\da-z]{6}001$/);
    expect([record.slice(0, 9), record.slice(30)]).toEqual([`${FUTURE}\0`, 'stea']);
    expect(await read(`${BASE}dead:f${id}`)).toBe(
      `\0\0\0\x23\0\0\0\x01\0\0\0\0\x07\0\x04order:7boom${PAST}\0${id}sdead`,
    );
    const registry = await server.admin.hgetall('keyspace:{groups}');
    expect(registry.format).toBe('1');
    expect(Object.keys(JSON.parse(registry['group:orders']))).toEqual([DEFINITION]);
  });
});
