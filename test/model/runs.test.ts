// `npm test` makes a short run of each kind. `npm run soak` makes long ones with fresh seeds, SOAK_ROUNDS of
// each kind. SEED=n makes the long runs of one seed again: the same plan, though not its timing.
import { randomInt } from 'node:crypto';
import { KINDS, planRun } from './plan.js';
import { run } from './run.js';

const { SEED, SOAK, SOAK_ROUNDS = '4' } = process.env;
const TIMEOUT_MS = 600_000;

function shortPlans() {
  return [
    planRun('calm', 2, ['pauseGroup']),
    planRun('deploys', 1, ['stop', 'downtime']),
    planRun('faults', 4, ['loseReply', 'kill', 'cut', 'outage', 'crashServer', 'blackout']),
    planRun('pressure', 8, ['evict', 'fill', 'evict', 'blackout', 'evict']),
    planRun('lagging', 3, ['stallReplica', 'loseUnreplicated']),
    planRun('cluster', 6, ['reshard', 'failover', 'kill', 'reshard', 'killLinks']),
    planRun('amnesia', 5, ['loseTail', 'loseTail', 'loseTail']),
    planRun('damage', 131, Array(4).fill('deleteLedgerKeys')),
    planRun('migrating', 9, ['holdSlots', 'holdSlots', 'holdSlots']),
    planRun('rolling', 10, ['pauseGroup', 'roll']),
    planRun('outages', 11, ['downtime', 'downtime', 'downtime']),
  ];
}

function longPlans() {
  const first = randomInt(2 ** 30);
  const fresh = Array.from({ length: Number(SOAK_ROUNDS) }, (_, round) => first + round);
  return (SEED ? [Number(SEED)] : fresh).flatMap((seed) =>
    Object.keys(KINDS).map((kind) => ({ ...planRun(kind, seed), leastStories: 2000 })),
  );
}

const isLong = !!(SOAK || SEED);

for (const plan of isLong ? longPlans() : shortPlans()) {
  const title = `${plan.kind}, seed ${plan.seed}`;

  test(
    `durable groups keep their promises: ${title}`,
    async () => {
      const { problems, size } = await run(plan);

      if (isLong) process.stderr.write(`${title}: ${JSON.stringify(size)}\n`);
      if (problems.length > 0) {
        const again = isLong ? ` Repeat: SEED=${plan.seed} npm run soak -- -t ${plan.kind}` : '';
        throw new Error(
          [`${problems.length} problems.${again}`, ...problems.slice(0, 5)].join('\n'),
        );
      }
      expect(size.reminders).toBeGreaterThan(0);
      expect(size.calls).toBeGreaterThan(size.reminders);
    },
    TIMEOUT_MS,
  );
}
