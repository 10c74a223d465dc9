import { setTimeout as sleep } from 'node:timers/promises';
import { OnKeyExpiring } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer, TOPOLOGIES, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { breachesOf, soundAndEmpty } from '../support/invariants.js';
import { primariesOf } from '../support/keys.js';
import {
  drained,
  holds,
  keysOf,
  LATER,
  NOW,
  orders,
  PATIENTLY,
  place,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

/** Longer than the pings by which a watcher knows how old an event can be. */
const LATE_MS = 2500;

async function discard({ groups }, key, group = 'orders') {
  const [{ id }] = (await groups.entries(group, { key })).items;
  return groups.discard(group, id);
}

describe.each(['standalone', 'Cluster'])('on %s', (site) => {
  it('a discarded entry stays away, however late Redis finds its key expired', async () => {
    const { servers, connection } = await TOPOLOGIES[site]();
    const module = { connection };
    for (const node of await primariesOf(servers)) await node.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
    const shop = await startShop(servers, { module });
    await shop.groups.pause('orders');
    const [spared, other] = ['order:{a}spared', 'order:{a}other'];
    await shop.keys.set(spared, 'large'.repeat(100), { ttlMs: 200 });
    await holds(shop, { due: 1 });

    expect(await discard(shop, spared)).toBe(1);

    expect(await breachesOf(servers)).toEqual([]);
    await sleep(LATE_MS);
    const client = servers.client();
    // The write has the watcher read the key at once, with any `expired` that comes before it.
    await client.exists(spared);
    await client.set(spared, 'without a deadline');
    await client.set(other, '', 'PX', 50);
    await shop.groups.resume('orders');
    await shop.received(1);
    await soundAndEmpty(servers);
    expect(keysOf(shop.events)).toEqual([other]);
  });

  it('a due entry is found by its id at the end of a long backlog', async () => {
    const { servers, connection } = await TOPOLOGIES[site]();
    const module = { connection };
    const producer = await startUnattended(servers, { module });
    await place(
      producer,
      orders(2500).map((key) => `${key}{a}`),
      { at: new Date(1000) },
    );
    await place(producer, ['order:{a}'], { at: new Date(2000) });

    expect(await discard(producer, 'order:{a}')).toBe(1);

    expect((await producer.groups.entries('orders', { key: 'order:{a}' })).items).toEqual([]);
    await holds(producer, { due: 2500 });
    expect(await breachesOf(servers)).toEqual([]);
  });
});

it('a running entry stays, and one whose worker has died can be discarded', async () => {
  const server = await RedisServer.start();
  const settings = { durable: { leaseMs: 2000 }, behaviour: { hold: true } };
  const worker = await Instance.start({ connection: server.url, ...settings });
  const producer = await startProducer(server);
  await place(producer, ['order:1'], NOW);
  await until(() => worker.calls().length > 0, PATIENTLY);
  expect(await discard(producer, 'order:1')).toBe(0);

  await worker.kill();
  await holds(producer, { due: 1 });

  expect(await discard(producer, 'order:1')).toBe(1);
  await soundAndEmpty(server);
});

it("a discarded reminder is not armed again by another client's write of the value", async () => {
  const server = await RedisServer.start();
  const options = { beforeMs: 2 * LATER.ttlMs, durable: { group: 'remind' } };
  const reminders = recorder(OnKeyExpiring('coupon:*', options));
  const shop = await startApp({ connection: server.url }, [reminders]);
  await shop.groups.pause('remind');
  await shop.keys.set('coupon:spared', 'large'.repeat(100), LATER);

  expect(await discard(shop, 'coupon:spared', 'remind')).toBe(1);

  expect(await breachesOf(server)).toEqual([]);
  await server.call('SET', 'coupon:spared', 'new', 'KEEPTTL');
  await server.call('SET', 'coupon:other', '', 'PX', LATER.ttlMs);
  await shop.groups.resume('remind');
  await reminders.received(1);
  await drained(shop, 'remind');
  expect(reminders.keys()).toEqual(['coupon:other']);
});
