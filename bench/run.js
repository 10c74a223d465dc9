import { cleanup } from '../test/support/index.js';
import { bootBacklog, fleet, FLEET_WORDS } from './fleet/run.js';
import { CONTENDERS } from './grid/cases.js';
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

const HEADLINE = { fleet, grid, lateness, memory, cpu };
const MEASURES = {
  ...HEADLINE,
  report,
  'boot-backlog': bootBacklog,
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

/** The words that pick a part of a measure. */
const PARTS = { fleet: FLEET_WORDS, 'boot-backlog': CONTENDERS, grid: GRID_WORDS };

const parts = Object.entries(PARTS).flatMap(([name, words]) => (WORDS.includes(name) ? words : []));
const asked = WORDS.filter((word) => !parts.includes(word));
const names = asked.includes('all') ? Object.keys(MEASURES) : asked;
const unknown = names.find((name) => !Object.hasOwn(MEASURES, name));
if (unknown) {
  console.error(
    `No measure is named "${unknown}". Name all, or ${Object.keys(MEASURES).join(', ')}.`,
  );
  for (const [name, words] of Object.entries(PARTS)) {
    console.error(`To run a part of "${name}", add any of ${words.join(', ')}.`);
  }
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
