// Released ledgers look like this. If a change breaks this test, it needs a new format number.
import { TOPOLOGIES } from '../support/index.js';
import { loadLedger, SITES } from './format-2/ledgers.js';
import { expectWhole } from './format-2/whole.js';

it.each(Object.keys(SITES))('a released ledger of format 2 opens whole: %s', async (name) => {
  const site = SITES[name];
  const { servers, client } = await TOPOLOGIES[site.isCluster ? 'Cluster' : 'standalone']();

  const recorded = await loadLedger(client, name);

  await expectWhole(servers, site, recorded);
});
