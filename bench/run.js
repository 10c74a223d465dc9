import { cpus } from 'node:os';
import { cleanup, serverVersion } from '../test/support/index.js';
import { cpu } from './measures/cpu.js';
import { failover } from './measures/failover.js';
import { burst, growth } from './measures/growth.js';
import { chart, lateness } from './measures/lateness.js';
import { flags, idle, refresh, scan } from './measures/server-cost.js';
import { steady } from './measures/steady.js';
import { drain, schedule } from './measures/throughput.js';

const HEADLINE = { lateness, drain, schedule, cpu };
const MEASURES = {
  ...HEADLINE,
  chart,
  growth,
  burst,
  flags,
  refresh,
  scan,
  idle,
  failover,
  steady,
};

const asked = process.argv.slice(2);
const names = asked.includes('all') ? Object.keys(MEASURES) : asked;
const unknown = names.find((name) => !Object.hasOwn(MEASURES, name));
if (unknown) {
  console.error(
    `No measure is named "${unknown}". Name all, or ${Object.keys(MEASURES).join(', ')}`,
  );
  process.exit(1);
}

const server = `${serverVersion.isValkey ? 'Valkey' : 'Redis'} ${serverVersion.version}`;
console.log(`${server}, Node ${process.versions.node}, ${cpus().length} × ${cpus()[0].model}`);
for (const name of names.length > 0 ? names : Object.keys(HEADLINE)) {
  try {
    await MEASURES[name]();
  } finally {
    await cleanup();
  }
}
