// Usage: npm run test:matrix -- [runs, such as 6.2, valkey-9.1 or ioredis] [jest arguments]
import { runJest } from './jest.js';
import { main } from './process.js';
import { summarize } from './results.js';
import { unpackFromConda } from './server/conda.js';
import { findServer } from './server/find.js';
import { setUpPackage } from './set-up.js';

// 7.2.4 is the last to hand a script's round numbers to commands in exponent form.
const SERVERS = ['redis-6.2', 'redis-7.0', 'redis-7.2.4', 'redis-7.4', 'redis-8.8', 'valkey-9.1'];
const OLDEST_IOREDIS = 'ioredis';

/** Left to `npm test`, because they test the module's own logic and no server's. */
const SAME_ON_EVERY_SERVER = [
  'sample/',
  'test/(cli|model|operations|testing|unit)/',
  'test/module/(?!keys)',
  'test/on-time/(?!deadlines|scans)',
  'test/server/(fake-timers|stall)',
  'test/shared/(?!handlers)',
  'test/topology/(cluster-frozen|shutdown)',
].map((path) => `--testPathIgnorePatterns=<rootDir>/${path}`);

const DEPEND_ON_IOREDIS = [
  'test/topology/',
  'test/server/(endpoints|fake-timers|stall|tls|wrong-server)',
  'test/unit/(connection-source|module-options)',
];

function runNamed(name) {
  const runs = [...SERVERS, OLDEST_IOREDIS];
  const run = runs.find((known) => known === name || known.endsWith(`-${name}`));
  if (!run) throw new Error(`Unknown server "${name}". Choose from ${runs.join(', ')}.`);
  return run;
}

function passes(run, jestArgs) {
  const namesTests = jestArgs.some((arg) => arg.includes('test/'));
  const [selection, env] =
    run === OLDEST_IOREDIS
      ? [DEPEND_ON_IOREDIS, { REDIS_SERVER: findServer(), IOREDIS: 'ioredis-oldest' }]
      : [SAME_ON_EVERY_SERVER, { REDIS_SERVER: unpackFromConda(run) }];
  return runJest([...(namesTests ? [] : selection), ...jestArgs], env) === 0;
}

main(() => {
  const jestArgs = process.argv.slice(2);
  const chosen = [];
  while (/^((redis-|valkey-)?[\d.]+|ioredis)$/.test(jestArgs[0] ?? '')) {
    chosen.push(runNamed(jestArgs.shift()));
  }
  setUpPackage();

  const results = (chosen.length > 0 ? chosen : [...SERVERS, OLDEST_IOREDIS]).map((run) => {
    console.error(`\n=== ${run} ===`);
    return { name: run, passed: passes(run, jestArgs) };
  });
  return summarize(results);
});
