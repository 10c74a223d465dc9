import { startApp } from '../support/app.js';
import { useTimings } from '../support/timings.js';
import { RedisServer, until } from '../support/index.js';
import { asUser, expectExpiry, orders } from './helpers.js';

function fail() {
  throw new Error('The token service is down');
}

it.each([
  ['throws', fail, /The token service is down/],
  ['is refused', () => ({ password: 'stale-token' }), /WRONGPASS/],
])(
  'a renewal that %s is logged once, while the old token still serves',
  async (_, renew, cause) => {
    useTimings({ renewal: 50 });
    const server = await RedisServer.start();
    const { password, ...connection } = await asUser(server, '~* &* +@all');
    let renewals = 0;
    let next = () => ({ password });
    const handler = orders();
    const { logs } = await startApp({ connection, credentials: () => next() }, [handler]);

    next = () => (renewals++, renew());
    await until(() => renewals >= 20);

    const lines = logs.filter(({ level }) => level !== 'log').map(({ message }) => message);
    expect(lines.filter((line) => cause.test(line))).toHaveLength(1);
    expect(lines.join()).not.toMatch(/secret|stale-token/);
    await expectExpiry(server, handler);
  },
);
