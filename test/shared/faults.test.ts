import {
  RedisCluster,
  RedisSentinelSet,
  RedisServer,
  TcpProxy,
  TOPOLOGIES,
  until,
} from '../support/index.js';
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

describe('when the instance in charge is lost with calls running and waiting', () => {
  async function startStuck() {
    const server = await RedisServer.start();
    const proxy = await TcpProxy.start(server);
    const leader = await startMember({ connection: proxy.url }, { behaviour: { hold: true } });
    const others = await startFleet({ connection: server.url }, 2);
    const writer = writeSteadily(server.client());
    await until(async () => (await leader.status()).queues[0].waiting > 100);
    expect(doneBy(others)).toEqual([]);
    return { server, proxy, leader, others, writer };
  }

  async function expectRedone(others, writer) {
    const [faultAt, before] = [Date.now(), new Set(writer.written)];
    await expectNoneMissed(others, [...before]);
    const redone = doneBy(others).filter((call) => before.has(nameOf(call)));
    expect(Math.max(...redone.map(({ endedAt }) => endedAt)) - faultAt).toBeLessThan(10_000);
  }

  test.each([
    ['standalone', 'kill'],
    ['Sentinel', 'kill'],
    ['Cluster', 'kill'],
    ['Cluster', 'pause'],
  ])('on %s, another redoes them after %s()', async (name, fail) => {
    const { connection, client } = await TOPOLOGIES[name]();
    const where = { connection };
    const leader = await startMember(where, { behaviour: { hold: true } });
    const others = await startFleet(where, 2);
    const writer = writeSteadily(client);
    await until(async () => (await leader.status()).queues[0].waiting > 100);
    await leader[fail]();
    await expectRedone(others, writer);
    await expectOnceAndInOrder(others, await writer.stop());
  });

  test.each([
    ['SIGSTOP', ({ leader }) => leader.pause(), ({ leader }) => leader.resume()],
    ['a link that goes silent', ({ proxy }) => proxy.freeze(), ({ proxy }) => proxy.thaw()],
    [
      'a link that is cut',
      ({ proxy }) => (proxy.refuse(), proxy.cut()),
      ({ proxy }) => proxy.accept(),
    ],
  ])('after %s another redoes them, and it starts no more when back', async (_, fail, mend) => {
    const site = await startStuck();
    const { leader, others, writer } = site;
    const begun = leader.calls().length;
    fail(site);
    await expectRedone(others, writer);

    const released = leader.release();
    await mend(site);
    await released;
    await until(async () => {
      const { state, queues } = await leader.status();
      return state === 'up' && queues[0].running === 0;
    });
    await expectOnceAndInOrder(others, await writer.stop());
    expect(leader.calls()).toHaveLength(begun);

    // It is a member again.
    await Promise.all(others.map((instance) => instance.stop()));
    const client = site.server.client();
    await client.set('item:last', 1);
    await expectNoneMissed([leader], ['set item:last']);
    expect(leader.calls()).toHaveLength(begun + 1);
  });
});

test('nothing is repeated when another instance is cut off, or when the server stalls', async () => {
  const server = await RedisServer.start();
  const proxy = await TcpProxy.start(server);
  const leader = await startMember({ connection: server.url });
  const other = await startMember({ connection: proxy.url });
  const writer = writeSteadily(server.client());
  await handledSome(leader);

  const links = proxy.acceptedCount;
  proxy.cut();
  await until(async () => proxy.acceptedCount > links && (await other.status()).state === 'up');
  await handledSome(leader);
  await server.call('CLIENT', 'PAUSE', 5500, 'WRITE');
  await handledSome(leader, 200);

  await expectOnceAndInOrder([leader, other], await writer.stop());
  expect(other.calls()).toEqual([]);
});

describe('in a failover', () => {
  /** What the leader heard is finished by the other, and what comes later is handled once. */
  async function expectToSurvive(where, client, failOver) {
    const leader = await startMember(where, { behaviour: { hold: true } });
    const others = await startFleet(where, 2);
    const early = writeSteadily(client);
    await until(() => early.written.length > 200);
    const heard = await early.stop();

    leader.pause();
    await failOver();
    await leader.kill();
    await expectNoneMissed(others, heard);

    for (const instance of others) {
      await until(async () => (await instance.status()).counters.gaps > 1, PATIENT);
    }
    const late = writeSteadily(client);
    await until(() => late.written.length > 200, PATIENT);
    await expectOnceAndInOrder(others, await late.stop());
  }

  test('of Sentinel, with the instance in charge lost too, nothing that was heard is missed', async () => {
    const set = await RedisSentinelSet.start({ downAfterMs: 30_000 });
    const primary = { call: async (...args) => (await set.primary()).call(...args) };
    await expectToSurvive({ connection: set.connection }, primary, () => set.failover());
  });

  test('of Cluster, with the instance in charge lost too, nothing that was heard is missed', async () => {
    const cluster = await RedisCluster.start({ replicas: 1, nodeTimeoutMs: 30_000 });
    const [replica] = await cluster.replicas();
    const failOver = () => cluster.failover(replica);
    await expectToSurvive({ seeds: cluster.seeds }, cluster.client(), failOver);
  });
});
