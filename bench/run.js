import { cleanup } from '../test/support/index.js';
import { bootBacklog, fleet, FLEET_WORDS } from './fleet/run.js';
import { CONTENDERS } from './grid/cases.js';
import { report } from './grid/report.js';
import { grid, GRID_WORDS } from './grid/run.js';
import { MACHINE } from './machine.js';
import { cpu } from './measures/cpu.js';
import { chart, clusterLateness, lateness } from './measures/lateness.js';
import { memory } from './measures/memory.js';
import { scan } from './measures/scan.js';
import { flags, idle, instances } from './measures/server-cost.js';
import { SCALE, WORDS } from './settings.js';

const HEADLINE = { fleet, grid, lateness, memory, cpu };
const MEASURES = {
  ...HEADLINE,
  'boot-backlog': bootBacklog,
  'cluster-lateness': clusterLateness,
  flags,
  scan,
  idle,
  instances,
  // These two redraw the charts in docs/.
  report,
  chart,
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
