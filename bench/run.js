import { cleanup } from '../test/support/index.js';
import { report } from './grid/report.js';
import { grid, GRID_WORDS } from './grid/run.js';
import { MACHINE } from './machine.js';
import { lookups, steering } from './measures/admin.js';
import { cpu } from './measures/cpu.js';
import { failover } from './measures/failover.js';
import { flood, frozenPrimary, fullServer, paidUnheard } from './measures/faults.js';
import { features } from './measures/features.js';
import { burst, growth } from './measures/growth.js';
import { chart, clusterLateness, lateness, reminders, unannounced } from './measures/lateness.js';
import { clusterMigration, standaloneMigration } from './measures/migration.js';
import { flags, idle, refresh, scan } from './measures/server-cost.js';
import { steady } from './measures/steady.js';
import { crowded, paused, restart } from './measures/strain.js';
import { hashes, sessions, takeOvers } from './measures/watching.js';
import { memory, oneCaller } from './measures/writes.js';
import { SCALE, WORDS } from './settings.js';

const HEADLINE = { grid, lateness, memory, cpu };
const MEASURES = {
  ...HEADLINE,
  report,
  'cluster-lateness': clusterLateness,
  reminders,
  unannounced,
  chart,
  'one-caller': oneCaller,
  features,
  hashes,
  sessions,
  'take-over': takeOvers,
  lookups,
  steering,
  migration: standaloneMigration,
  'cluster-migration': clusterMigration,
  growth,
  burst,
  flags,
  refresh,
  scan,
  restart: restart('plain'),
  'durable-restart': restart('durable'),
  'small-heap': crowded(256),
  'large-heap': crowded(4096),
  paused,
  idle,
  failover,
  'full-server': fullServer,
  'paid-unheard': paidUnheard,
  flood,
  'frozen-primary': frozenPrimary,
  steady,
};

const asked = WORDS.filter((word) => !(WORDS.includes('grid') && GRID_WORDS.includes(word)));
const names = asked.includes('all') ? Object.keys(MEASURES) : asked;
const unknown = names.find((name) => !Object.hasOwn(MEASURES, name));
if (unknown) {
  console.error(
    `No measure is named "${unknown}". Name all, or ${Object.keys(MEASURES).join(', ')}.`,
  );
  console.error(`To run a part of the grid, add to "grid" any of ${GRID_WORDS.join(', ')}.`);
  process.exit(1);
}

console.log(SCALE === 1 ? MACHINE : `${MACHINE}; sizes scaled by ${SCALE}`);
for (const name of names.length > 0 ? names : Object.keys(HEADLINE)) {
  try {
    await MEASURES[name]();
  } finally {
    await cleanup();
  }
}
