import { RedisServer, TOPOLOGIES, until } from '../support/index.js';
import {
  doneBy,
  expectNoneMissed,
  expectOnceAndInOrder,
  handledSome,
  nameOf,
  PATIENT,
  startFleet,
  startMember,
  writeSteadily,
} from './fleet.js';

test.each(Object.keys(TOPOLOGIES))(
  'on %s, three instances that are replaced one by one handle each event once, in order',
  async (name) => {
    const { connection, client } = await TOPOLOGIES[name]();
    const where = { connection };
    const old = await startFleet(where, 3);
    const instances = [...old];
    const writer = writeSteadily(client);
    await handledSome(old[0]);

    for (const instance of old) {
      const [fresh, exitCode] = await Promise.all([startMember(where), instance.stop()]);
      expect(exitCode).toBe(0);
      instances.push(fresh);
    }

    await until(() => doneBy(instances.slice(3)).length > 40, PATIENT);
    await expectOnceAndInOrder(instances, await writer.stop());
    expect(instances.map((instance) => instance.log()).join('')).toBe('');
  },
);

describe('on one server', () => {
  let server;
  let where;

  beforeAll(async () => {
    server = await RedisServer.start();
    where = { connection: server.url };
  });

  test('an instance that stops while its leader drains keeps the events that only it heard', async () => {
    const leader = await startMember(where, { behaviour: { hold: true } });
    const second = await startMember(where);
    const writer = writeSteadily(server.client());
    await until(() => leader.calls().length > 0);

    void leader.stop();
    const third = await startMember(where);
    void second.stop();
    await until(async () => (await second.status()).state === 'down');
    await leader.release();

    await handledSome(third);
    const written = await writer.stop();
    await expectNoneMissed([leader, second, third], written);
    expect([leader, second, third].flatMap((each) => each.calls())).toHaveLength(written.length);
    expect(await Promise.all([leader.exited, second.exited])).toEqual([0, 0]);
  });

  test('of instances that start while the leader drains, the first takes over, and repeats nothing', async () => {
    const module = { shutdownTimeoutMs: 60_000 };
    const leader = await startMember(where, { behaviour: { hold: true }, module });
    const writer = writeSteadily(server.client());
    await until(() => leader.calls().length > 0);

    void leader.stop();
    const fresh = [];
    while (fresh.length < 3) fresh.push(await startMember(where));
    await leader.release();

    await until(() => doneBy(fresh).length > 0, PATIENT);
    await writer.stop();
    await Promise.all(fresh.toReversed().map((each) => each.stop()));
    const names = [leader, ...fresh].flatMap((each) => each.calls()).map(nameOf);
    expect(names).toHaveLength(new Set(names).size);
    expect(fresh.slice(1).flatMap((each) => each.calls())).toEqual([]);
  });

  test('in a deploy that changes the pattern, each version gets the events that it wants', async () => {
    const old = await startFleet(where, 2, { pattern: ['item:*', 'old:*'] });
    const writer = writeSteadily(server.client(), ['item:', 'old:', 'new:']);
    await handledSome(old[0]);

    const fresh = await startFleet(where, 2, { pattern: ['item:<id>', 'new:*'] });
    const newFrom = writer.written.length + 1;
    await handledSome(fresh[0]);
    await old[0].stop();
    await handledSome(old[1]);
    const oldUntil = writer.written.length;
    await old[1].stop();
    await handledSome(fresh[0]);

    const written = await writer.stop();
    await expectOnceAndInOrder(
      old,
      written.slice(0, oldUntil).filter((name) => !name.includes(' new:')),
    );
    await expectOnceAndInOrder(
      fresh,
      written.slice(newFrom).filter((name) => !name.includes(' old:')),
    );
  });

  test('unrelated apps do not take events from each other, whatever they call their groups', async () => {
    const [shop, otherPattern, otherPrefix, otherGroup] = await Promise.all([
      startMember(where),
      startMember(where, { pattern: 'post:*' }),
      startMember(where, { module: { prefix: 'other:' } }),
      startMember(where, { shared: { group: 'search' } }),
    ]);
    const writer = writeSteadily(server.client(), ['item:', 'post:']);
    await handledSome(shop);
    const written = await writer.stop();

    const of = (prefix) => written.filter((name) => name.includes(prefix));
    for (const app of [shop, otherPrefix, otherGroup])
      await expectOnceAndInOrder([app], of('item'));
    await expectOnceAndInOrder([otherPattern], of('post'));
    expect(otherPattern.calls()).toHaveLength(of('post').length);
  });
});
