// Only `npm run soak` runs this, since it builds the release.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildRelease } from '../../scripts/release.js';
import { TOPOLOGIES, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { sound } from '../support/invariants.js';
import { contentOf, distinctKeysOf, drained, keysOf, LATER, NOW, PATIENTLY } from './shop.js';

const TIMEOUT_MS = 600_000;
const WRITERS = 8;
const HOUR_MS = 3_600_000;

const WORKER = {
  durable: [
    { group: 'watching' },
    { group: 'blind', watch: false },
    { group: 'remind', beforeMs: HOUR_MS / 2 },
  ].map((group) => ({ ...group, backoffMs: 200 })),
  behaviour: { delayMs: 10, failAttempts: 1 },
};
const PRODUCER = { durable: [] };

/** The ledger keeps a long value apart from its record. */
const valueOf = (key) => contentOf(key).padEnd(/[0-4]$/.test(key) ? 200 : 0);

/** Each takes a key through its life, and gives the groups that owe it an expiry. */
const WAYS = [
  async function expires({ call }, key) {
    await call('set', key, valueOf(key), { ttlMs: 700 });
    return ['watching', 'blind'];
  },
  async function isCancelled({ call }, key) {
    await call('set', key, valueOf(key), LATER);
    await call('cancel', key);
    return [];
  },
  async function isMoved({ call }, key) {
    await call('set', key, valueOf(key), LATER);
    await call('extend', key, 1000);
    await call('expire', key, { ttlMs: 300 });
    return ['watching', 'blind'];
  },
  async function staysOpen({ call, open }, key) {
    await call('set', key, valueOf(key), { ttlMs: HOUR_MS / 4 });
    open.push(key);
    return ['watching', 'blind'];
  },
  async function isAnotherClients({ client }, key) {
    await client.set(key, valueOf(key), 'PX', 5000);
    return ['watching'];
  },
];

/** Writes through the instances in `serving` by turns, as behind a load balancer. */
function startLoad(serving, client) {
  const [owed, open, failures] = [new Map(), [], []];
  const inFlight = new Map();
  let [turn, count, isOn] = [0, 0, true];
  const call = async (method, key, ...args) => {
    const instance = serving[turn++ % serving.length];
    inFlight.set(instance, (inFlight.get(instance) ?? 0) + 1);
    const answer = await instance.keys(method, key, ...args).catch((error) => error);
    inFlight.set(instance, inFlight.get(instance) - 1);
    if (answer instanceof Error || (method !== 'set' && !answer)) {
      failures.push(`${method} of ${key}: ${answer}`);
    }
  };
  const write = async () => {
    for (; isOn; await sleep(100)) {
      const index = count++;
      const key = `order:${index}`;
      owed.set(key, await WAYS[index % WAYS.length]({ call, client, open }, key));
    }
  };
  const writers = Array.from({ length: WRITERS }, write);
  return {
    call,
    async writes(more) {
      const wanted = owed.size + more;
      await until(() => owed.size >= wanted, PATIENTLY);
    },
    leaves: (instance) => until(() => !inFlight.get(instance), PATIENTLY),
    async stop() {
      isOn = false;
      await Promise.all(writers);
      return { owed, open, failures };
    },
  };
}

(process.env.SOAK ? describe : describe.skip)('a rolling deploy from the release', () => {
  let program;

  beforeAll(() => {
    program = join(buildRelease(), 'test/support/instance-process.js');
  }, TIMEOUT_MS);

  it.each(['standalone', 'Cluster'])(
    'loses nothing and rejects no write on %s',
    async (name) => {
      const { servers, connection, client } = await TOPOLOGIES[name]();
      const roles = [WORKER, PRODUCER, WORKER];
      const all = [];
      for (const role of roles) all.push(await Instance.start({ connection, ...role, program }));
      const serving = [...all];
      const load = startLoad(serving, client);

      for (const role of roles) {
        await load.writes(200);
        const next = await Instance.start({ connection, ...role });
        all.push(next);
        serving.push(next);
        await load.writes(200);
        const old = serving.shift();
        await load.leaves(old);
        expect(await old.stop()).toBe(0);
      }
      await load.writes(200);
      const { owed, open, failures } = await load.stop();

      const done = (group) => all.flatMap((each) => each.done()).filter((c) => c.group === group);
      const reminders = () => done('remind').filter(({ key }) => open.includes(key));
      await until(() => distinctKeysOf(reminders()).length === open.length, PATIENTLY);
      expect(reminders()).toHaveLength(open.length);
      for (const key of open) await load.call('expire', key, NOW);
      expect(failures).toEqual([]);

      const groups = { stats: (group) => serving[0].groups('stats', group) };
      for (const group of ['watching', 'blind']) {
        await drained({ groups }, group);
        const keys = [...owed.keys()].filter((key) => owed.get(key).includes(group));
        expect(keysOf(done(group))).toEqual(keysOf(keys.map((key) => ({ key }))));
        expect(done(group).filter(({ key, value }) => value !== valueOf(key))).toEqual([]);
      }
      await sound(servers);
    },
    TIMEOUT_MS,
  );
});
