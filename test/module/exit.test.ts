import { RedisServer } from '../support/index.js';
import { runApp } from './run-app.js';

it('leaves no socket or timer, so the process exits by itself', async () => {
  const [live, dead, silent] = await Promise.all([1, 2, 3].map(() => RedisServer.start()));
  await live.call('SET', 'cart:1', 'x', 'EX', 3600);
  await dead.kill();
  silent.pause();
  expect(await runApp('exiting-app.js', live.url, dead.url, silent.url)).toEqual({
    working: [],
    withoutWorkers: [],
    reconnecting: [],
    refusedBoot: [],
    unansweredBoot: [],
  });
});
