import { fillKeys, RedisServer } from '../support/index.js';
import { expectNoneMissed, handledSome, startFleet } from './fleet.js';

const EVENTS = 1200;
const CONCURRENCY = 4;

test('a leader that stops with more backlog than time has only its running calls repeated', async () => {
  const server = await RedisServer.start();
  // The backlog takes 3 s at least.
  const options = { concurrency: CONCURRENCY, module: { shutdownTimeoutMs: 1000 } };
  const fleet = await startFleet({ connection: server.url }, 2, options);
  await fillKeys(server.admin, EVENTS, { prefix: 'item:' });
  await handledSome(fleet[0]);

  expect(await fleet[0].stop()).toBe(0);
  await expectNoneMissed(
    fleet,
    Array.from({ length: EVENTS }, (_, n) => `set item:${n}`),
  );
  await fleet[1].stop();

  const calls = fleet.flatMap((instance) => instance.calls());
  expect(calls.length).toBeLessThanOrEqual(EVENTS + CONCURRENCY);
});
