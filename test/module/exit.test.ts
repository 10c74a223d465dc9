import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { killOnOwnExit, onCleanup, RedisServer } from '../support/index.js';

it('leaves no socket or timer, so the process exits by itself', async () => {
  const [live, dead, silent] = await Promise.all([1, 2, 3].map(() => RedisServer.start()));
  await live.call('SET', 'cart:1', 'x', 'EX', 3600);
  await dead.kill();
  silent.pause();
  const app = fileURLToPath(new URL('exiting-app.js', import.meta.url));
  const run = promisify(execFile)(process.execPath, [app, live.url, dead.url, silent.url]);
  killOnOwnExit(run.child);
  onCleanup(() => void run.child.kill('SIGKILL'));
  expect(JSON.parse((await run).stdout)).toEqual({
    working: [],
    withoutWorkers: [],
    reconnecting: [],
    refusedBoot: [],
    unansweredBoot: [],
  });
});
