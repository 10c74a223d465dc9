import { RedisServer } from '../support/index.js';
import { drained, NOW, orders, startShop } from './shop.js';

const BUDGET_BYTES = 200_000;
/** So few that the entries themselves never fill the budget. */
const AT_ONCE = 250;

async function ledgerBytes(server) {
  const names = await server.call('KEYS', 'keyspace:*');
  const sizes = names.map((name) => server.call('MEMORY', 'USAGE', name, 'SAMPLES', 0));
  return (await Promise.all(sizes)).reduce((sum, bytes) => sum + bytes, 0);
}

it('keeps what delivered expiries leave behind within the budget of the ledger', async () => {
  const server = await RedisServer.start();
  const shop = await startShop(server, { module: { ledgerBudgetBytes: BUDGET_BYTES } });
  const names = orders(10_000);

  while (names.length > 0) {
    const writes = names.splice(0, AT_ONCE).map((key) => shop.keys.set(key, '', NOW));
    const refusals = (await Promise.allSettled(writes)).flatMap(({ reason }) => reason?.code ?? []);
    await drained(shop);
    expect(refusals.filter((code) => code !== 'LEDGER_FULL')).toEqual([]);
    if (refusals.length > 0) break;
  }

  // The budget goes by an estimate of each member's size.
  expect(await ledgerBytes(server)).toBeLessThan(1.5 * BUDGET_BYTES);
});
