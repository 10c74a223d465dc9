import { drained, LATER, SOON, startProducer, startShop } from '../durable/shop.js';
import { RedisCluster, until } from '../support/index.js';
import { names, PATIENT, reset, sorted, template } from './shop.js';

let cluster;

beforeAll(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 60_000 });
});
beforeEach(() => reset(cluster));

test.each([
  ['holds the registry', true],
  ['does not hold the registry', false],
])('a frozen primary that %s holds up no durable work of the others', async (_, isKeeper) => {
  const module = { connection: template(cluster), writeTimeoutMs: 3000 };
  const shop = await startShop(cluster, { module });
  const producer = await startProducer(cluster, module);
  await until(() => !shop.status().scanning, PATIENT);
  const ownerOf = async (key) => cluster.ownerOf(await cluster.slotOf(key));
  const keeper = await ownerOf('{groups}');
  const frozen = cluster.nodes.find((node) => (node === keeper) === isKeeper);
  const owners = new Map();
  for (const key of names('order:', 60)) owners.set(key, await ownerOf(key));
  const held = [...owners.keys()].filter((key) => owners.get(key) === frozen);
  const [theirs, paid, ...free] = [...owners.keys()].filter((key) => !held.includes(key));
  // The shop's own first write comes only in the freeze.
  await Promise.all([...held, paid].map((key) => producer.keys.set(key, key, LATER)));

  frozen.pause();
  try {
    const stuck = held.map((key) => producer.keys.expire(key, SOON).catch(({ code }) => code));
    await Promise.all(free.map((key) => shop.keys.set(key, key, SOON)));
    expect(await shop.keys.get(paid)).toMatchObject({ value: paid });
    expect(await shop.keys.cancel(paid)).toBe(true);
    const owner = owners.get(theirs);
    await owner.call('SET', theirs, theirs, 'EX', 3600);
    await until(async () => {
      const ledgers = await owner.call('KEYS', 'keyspace:*/orders/records');
      return (await Promise.all(ledgers.map((key) => owner.call('HEXISTS', key, theirs)))).includes(
        1,
      );
    });
    await owner.call('PEXPIRE', theirs, 50);
    await shop.received(free.length + 1);
    expect(await Promise.all(stuck)).toEqual(held.map(() => 'OUTCOME_UNKNOWN'));
  } finally {
    frozen.resume();
  }

  await drained(shop);
  expect(sorted(shop.events.map(({ key }) => key))).toEqual(sorted([theirs, ...free, ...held]));
  expect(shop.events.filter(({ key, value }) => key !== value)).toEqual([]);
});
