// The model test is worth something only if it fails on a package that is broken.
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from '../support/index.js';
import { makeTempFolder } from '../support/temp-folder.js';
import { planRun } from './plan.js';
import { run } from './run.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PROGRAM = 'test/support/instance-process.js';
const TIMEOUT_MS = 300_000;

/** Copies the built package, patches its scripts, and gives an instance that imports it. */
function plant(sound, faulty) {
  const copy = makeTempFolder();
  onCleanup(() => copy.remove());
  for (const path of ['package.json', 'dist/esm', PROGRAM]) {
    cpSync(join(ROOT, path), join(copy.path, path), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy.path, 'node_modules'));
  const file = join(copy.path, 'dist/esm/durable/redis-store/lua/sources.generated.js');
  const source = readFileSync(file, 'utf8');
  expect(source).toContain(sound);
  writeFileSync(file, source.replaceAll(sound, faulty));
  return join(copy.path, PROGRAM);
}

test(
  'the model finds a cancel() that leaves the record',
  async () => {
    const program = plant('cancel(g, g.pending)', '');
    // Otherwise the run would wait, with all its patience, for those records to go.
    const changes = { isAlwaysHeard: false, instances: [{}], leastStories: 100, program };

    const { problems } = await run({ ...planRun('calm', 1, []), ...changes }, { graceMs: 300 });

    // On a machine so slow that only the distant deadlines get cancelled, their records stay.
    expect(problems.join('\n')).toMatch(/no expiry|wrong answer|Left in Redis/);
  },
  TIMEOUT_MS,
);

test(
  "the model finds that a dead instance's work is dropped",
  async () => {
    const program = plant('ipairs(open(g, lost))', 'ipairs(open(g, {}))');
    const kill = { type: 'kill', afterMs: 0, lastsMs: 60_000, choice: 0 };
    const changes = { instances: [{ hold: true }], events: [kill], leastStories: 24, program };

    const { problems } = await run({ ...planRun('faults', 1), ...changes }, { graceMs: 300 });

    expect(problems.join('\n')).toMatch(/a delivery never succeeded|Not drained: .*leases/);
  },
  TIMEOUT_MS,
);
