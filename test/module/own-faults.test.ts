import { jest } from '@jest/globals';
import { Clock } from '../../lib/redis/clock.js';
import { Election } from '../../lib/sharing/election.js';
import { bootError, orders, startServer, warnings } from '../server/helpers.js';
import { startApp } from '../support/app.js';
import { onCleanup, until } from '../support/index.js';

it('logs an unforeseen error that ends the scan for deadlines, with its stack', async () => {
  // `SCAN` then answers with a number.
  const rename = (from, to) => ['--rename-command', from, to];
  const server = await startServer('', [...rename('SCAN', ''), ...rename('TOUCH', 'SCAN')]);

  const app = await startApp({ connection: server.url }, [orders()]);

  expect(await until(() => warnings(app)[0])).toMatch(/scan.*TypeError.*\n +at /);
});

// No input leads to such a fault, so it has to be planted.
it.each([
  ['connecting', Clock, 'read', {}],
  ['a shared group', Election, 'run', { shared: { group: 'close' }, onTime: false }],
  ['shared reading', Election, 'run', {}],
])(
  'a fault of its own in %s fails the boot, and is not blamed on Redis',
  async (_, type, method, how) => {
    const server = await startServer();
    const cause = new TypeError('x is not a function');
    const spy = jest.spyOn(type.prototype, method).mockRejectedValue(cause);
    onCleanup(() => spy.mockRestore());

    const error = await bootError({ connection: server.url }, [orders(how)]);

    expect(error.code).toBe('INTERNAL');
    expect(error.cause).toBe(cause);
  },
);
