import { toBytes } from '../../core/bytes.js';
import { HOLD_MS } from '../store.js';
import { type BucketIndex, timeOf, type WakeAt } from './bucket-index.js';
import { runScript } from './bucket-scripts.js';
import type { Ledger } from './ledger.js';
import { OFFER } from './scripts.js';

/** Without Cluster there is one bucket, and it knows its own next time. */
export function singleBucket(ledger: () => Ledger, wakeAt: WakeAt): BucketIndex {
  return {
    steps: 2,
    homes: () => [0],
    async prepare() {},
    async bringForward(groups, _bucket, time) {
      for (const group of groups) wakeAt(group, 0, time);
    },
    async visit(_home, visit) {
      const call = {
        bucket: 0,
        groups: [visit.group],
        args: [visit.beforeMs, visit.limit, HOLD_MS],
      };
      const [next, isUntidy, members] = await runScript(ledger(), OFFER, call);
      if (!isUntidy) visit.wakeAt(timeOf(next));
      if ((members.length === 0 && !isUntidy) || !(await visit.mayClaim())) return;
      visit.wakeAt(await visit.claim(0, members.map(toBytes)));
    },
    list: async () => new Map([[0, 0]]),
  };
}
