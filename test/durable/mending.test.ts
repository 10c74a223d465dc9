import { warnings } from '../server/helpers.js';
import { TOPOLOGIES, until } from '../support/index.js';
import { sound, soundAndEmpty } from '../support/invariants.js';
import { deleteKeys, primariesOf, readKeys } from '../support/keys.js';
import { quiet } from '../support/traffic.js';
import {
  contentOf,
  distinctKeysOf,
  drained,
  expectNoneLost,
  fail,
  gate,
  holds,
  LATER,
  NOW,
  PATIENTLY,
  place,
  SOON,
  startShop,
  startUnattended,
  valuesOf,
} from './shop.js';

/** They share a slot, and outnumber a worker's default concurrency. */
const NEIGHBOURS = Array.from({ length: 20 }, (_, index) => `order:{a}${10 + index}`);
const LARGE = 'large '.repeat(50);

const mendings = (shop) => warnings(shop).filter((line) => /\bmend/i.test(line));
const withoutValues = (names) => Object.fromEntries(names.map((key) => [key, undefined]));

describe.each(['standalone', 'Cluster'])('on %s', (name) => {
  let servers, module;

  beforeEach(async () => {
    const site = await TOPOLOGIES[name]();
    servers = site.servers;
    module = { connection: site.connection };
  });

  it('leaves nothing when a handler returns after Redis has lost its claim', async () => {
    const producer = await startUnattended(servers, { module });
    await place(producer, ['order:1'], NOW);
    await producer.app.close();
    const nodes = await primariesOf(servers);
    for (const node of nodes) await node.call('SAVE');
    const { open, body } = gate();
    // With no slot free, the worker cannot claim the entry again before the handler returns.
    const shop = await startShop(servers, { module, body, concurrency: 1, leaseMs: 60_000 });
    await shop.received(1);

    await Promise.all(nodes.map((node) => node.restart()));
    await holds(shop, { due: 1 });
    open();

    await soundAndEmpty(servers);
    await quiet(servers);
    expectNoneLost(shop.events, ['order:1']);
  });

  it('heals members that have no record, and gets to the deadlines behind them', async () => {
    const producer = await startUnattended(servers, { module });
    await place(producer, ['order:{a}later'], SOON);
    await producer.app.close();
    const [{ name: due }] = await readKeys(servers, '*/orders/due');
    const base = due.replace('/orders/due', '');
    const client = servers.client();
    for (const member of [...NEIGHBOURS, base + '1'.repeat(21)]) await client.zadd(due, 1, member);
    for (const member of ['order:{a}leased', base + '2'.repeat(21)]) {
      await client.zadd(`${base}/orders/leases`, 1, member);
    }

    const shop = await startShop(servers, { module });

    await soundAndEmpty(servers);
    await quiet(servers);
    expect(shop.events).toHaveLength(NEIGHBOURS.length + 2);
    expect(valuesOf(shop.events)).toStrictEqual({
      ...withoutValues([...NEIGHBOURS, 'order:{a}leased']),
      'order:{a}later': contentOf('order:{a}later'),
    });
    expect(new Set(shop.events.map(({ id }) => id)).size).toBe(shop.events.length);
    expect(mendings(shop)).toEqual([expect.stringContaining('orders')]);
  });

  it('delivers without a value what somebody has deleted from `records`', async () => {
    const shop = await startShop(servers, { module });
    const names = ['order:1', 'order:2', ...NEIGHBOURS];
    await shop.groups.pause('orders');
    await place(shop, names, NOW);

    expect(await deleteKeys(servers, '*/orders/records')).toBeGreaterThan(0);
    await shop.groups.resume('orders');

    await soundAndEmpty(servers);
    await quiet(servers);
    expect(valuesOf(shop.events)).toStrictEqual(withoutValues(names));
    expect(mendings(shop)).toHaveLength(1);
  });

  it('delivers `undefined` for a large value whose copy somebody has deleted', async () => {
    const shop = await startShop(servers, { module });
    await shop.groups.pause('orders');
    await shop.keys.set('order:string', LARGE, NOW);
    await servers.client().hset('order:hash', 'note', LARGE);
    await shop.keys.expire('order:hash', NOW);
    const copies = (await readKeys(servers, 'keyspace:{*}')).filter(
      ({ name }) => name !== 'keyspace:{groups}',
    );

    for (const { name } of copies) await deleteKeys(servers, name);
    await shop.groups.resume('orders');

    await soundAndEmpty(servers);
    expect(valuesOf(shop.events)).toStrictEqual(withoutValues(['order:string', 'order:hash']));
    expect(shop.events.map(({ valueBuffer }) => valueBuffer)).toEqual([undefined, undefined]);
    expect(mendings(shop)).toHaveLength(1);
  });

  it.each([
    ['records', ['order:later']],
    ['due', ['order:dead', 'order:later']],
    ['aside', ['order:dead', 'order:later']],
  ])('mends at boot what no script meets, after the deletion of `%s`', async (part, kept) => {
    const settings = { module, watch: false };
    const before = await startShop(servers, { ...settings, body: fail, attempts: 1 });
    await before.keys.set('order:dead', LARGE, NOW);
    await before.keys.set('order:later', LARGE, LATER);
    await holds(before, { scheduled: 1, dead: 1 });
    await before.app.close();
    expect(await deleteKeys(servers, `*/orders/${part}`)).toBeGreaterThan(0);

    const shop = await startShop(servers, settings);

    await sound(servers);
    await until(() => mendings(shop).length > 0, PATIENTLY);
    // Mending never fires a key before its deadline.
    expect(distinctKeysOf(shop.events)).not.toContain('order:later');
    await shop.groups.replay('orders');
    expect(await shop.keys.expire('order:later', NOW)).toBe(true);
    await drained(shop);
    await soundAndEmpty(servers);
    expect(distinctKeysOf(shop.events)).toEqual(kept);
    expect(mendings(shop)).toHaveLength(1);
  });
});
