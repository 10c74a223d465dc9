import { TOPOLOGIES } from '../support/index.js';
import { sound } from '../support/invariants.js';
import { HOUR_MS, jsonShell, shell, startShop } from './shell.js';

describe.each(['standalone', 'Cluster'])('on %s', (site) => {
  async function start() {
    const { servers, connection } = await TOPOLOGIES[site]();
    const module = { connection };
    const env = { REDIS_URL: (servers.nodes?.[0] ?? servers).url };
    const text = (...args) => shell(args, env);
    return { ...(await startShop(module)), servers, text, json: jsonShell([], env) };
  }

  test('extend, fire and cancel change a deadline, and exit with 1 once it is too late', async () => {
    const { servers, keys, orders, mend, reaches, text, json } = await start();
    const key = 'order:later';
    let deadline = (await keys.get(key)).expiresAt.getTime();
    const durations = { '500ms': 500, '30s': 30_000, '2min': 120_000, '1h30m': 1.5 * HOUR_MS };
    for (const [duration, ms] of Object.entries({ ...durations, '1.5d': 36 * HOUR_MS })) {
      const expiresAt = new Date((deadline += ms)).toISOString();
      expect(await json('extend', key, duration)).toEqual({ key, expiresAt });
    }
    expect((await keys.get(key)).expiresAt.getTime()).toBe(deadline);

    mend();
    await keys.set('order:paid\x1b[2J', '', { ttlMs: HOUR_MS });
    expect((await text('cancel', 'order:paid\x1b[2J')).stdout).toContain('order:paid\\u001b[2J');
    await json('fire', key);
    await reaches({ scheduled: 1, due: 0, running: 0 });
    expect(orders.events.slice(2)).toMatchObject([{ key, value: 'private later', inDoubt: false }]);

    for (const line of ['cancel order:failing', `fire ${key}`, `extend ${key} 1h`]) {
      const failure = { code: 1, stdout: '', stderr: expect.stringMatching(/too late/i) };
      expect(await text(...line.split(' '))).toEqual(failure);
    }
    await sound(servers);
  });

  test("--key steers all of the key's entries that are in the right state", async () => {
    const { servers, keys, groups, orders, mend, reaches, json } = await start();
    const key = 'order:dead';
    await keys.set(key, 'second', { ttlMs: 0 });
    await reaches({ dead: 2 });
    await json('pause', 'orders');
    await keys.set(key, 'third', { ttlMs: 0 });
    await reaches({ due: 1 });
    await keys.set(key, 'fourth', { ttlMs: HOUR_MS });

    expect(await json('discard', 'orders', '--key', key)).toMatchObject({ count: 3 });
    expect((await groups.entries('orders', { key })).items).toMatchObject([{ state: 'scheduled' }]);

    mend();
    expect(await json('retry', 'orders', '--key', 'order:failing')).toMatchObject({ count: 1 });
    await json('resume', 'orders');
    await reaches({ scheduled: 2, retrying: 0, due: 0, running: 0, dead: 0 });
    expect(orders.keys().slice(3)).toEqual(['order:failing']);
    await sound(servers);
  });
});
