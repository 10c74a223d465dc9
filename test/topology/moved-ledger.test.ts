import { shell } from '../cli/shell.js';
import { loadLedger, SITES } from '../durable/format-2/ledgers.js';
import { expectWhole, moduleFor, shellArgsFor, workers } from '../durable/format-2/whole.js';
import { startShop } from '../durable/shop.js';
import { bootError } from '../server/helpers.js';
import { TOPOLOGIES } from '../support/index.js';
import { readKeys, writeKeys } from '../support/keys.js';

const start = async (isCluster) =>
  (await TOPOLOGIES[isCluster ? 'Cluster' : 'standalone']()).servers;

/** The registry is written to, and the recorded entries stay as they are. */
async function visit(servers, site) {
  const module = moduleFor(servers, site);
  const shop = await startShop(servers, { module, group: 'visitors', pattern: 'visitor:*' });
  await shop.app.close();
  const args = ['remove', 'visitors', '--yes', ...(await shellArgsFor(servers, site))];
  expect(await shell(args)).toMatchObject({ code: 0 });
}

describe.each([
  ['as the release left it', async () => {}],
  ['that this version has used', visit],
])('a ledger %s', (_, use) => {
  /** Gives all keys of a server or a Cluster that had the recorded ledger. */
  async function exportKeys(name) {
    const servers = await start(SITES[name].isCluster);
    const recorded = await loadLedger(servers.client(), name);
    await use(servers, SITES[name]);
    const keys = await readKeys(servers);
    await servers.stop();
    return { recorded, keys };
  }

  test.each([
    ['from a single server to a Cluster', 'standalone'],
    ['from a single server to a Cluster, with a hash tag in keyPrefix', 'standalone-tagged'],
    ['from a Cluster to a single server', 'cluster'],
    ['from a Cluster to a single server, with a hash tag in keyPrefix', 'cluster-one-slot'],
  ])('is refused when copied %s, and goes on after `migrate`', async (_, name) => {
    const site = SITES[name];
    const { recorded, keys } = await exportKeys(name);
    const target = await start(!site.isCluster);
    await writeKeys(target.client(), keys);

    const error = await bootError(moduleFor(target, site), Object.values(workers()));
    expect(error).toMatchObject({ code: 'MISCONFIGURED' });
    expect(error.message).toContain('migrate');

    const { code, stderr } = await shell(['migrate', ...(await shellArgsFor(target, site))]);
    expect({ code, stderr }).toMatchObject({ code: 0 });
    await expectWhole(target, site, recorded);
  });

  test.each([
    ['a single server', 'standalone'],
    ['a Cluster', 'cluster'],
  ])('is refused when renamed to another keyPrefix on %s', async (_, name) => {
    const site = SITES[name];
    const { keys } = await exportKeys(name);
    const target = await start(site.isCluster);
    const rename = (key) => ({ ...key, name: `store:${key.name.slice(site.keyPrefix.length)}` });
    await writeKeys(target.client(), keys.map(rename));

    const handlers = Object.values(workers());
    const error = await bootError(moduleFor(target, { ...site, keyPrefix: 'store:' }), handlers);

    expect(error).toMatchObject({ code: 'MISCONFIGURED' });
    expect(error.message).toContain('keyPrefix');
    expect(handlers.flatMap(({ events }) => events)).toEqual([]);
  });
});
