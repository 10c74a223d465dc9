// Usage: npm run test:matrix -- [versions, such as 6.2 or valkey-9.1] [jest arguments]
import { runJest } from './jest.js';
import { main } from './process.js';
import { unpackFromConda } from './server/conda.js';
import { setUpPackage } from './set-up.js';

const SERVERS = ['redis-6.2', 'redis-7.0', 'redis-7.4', 'redis-8.8', 'valkey-9.1'];
const NEEDS_NO_SERVER = '<rootDir>/(test/unit|sample)/';

function serverNamed(name) {
  const server = SERVERS.find((known) => known === name || known.endsWith(`-${name}`));
  if (!server) throw new Error(`Unknown server "${name}". Choose from ${SERVERS.join(', ')}.`);
  return server;
}

main(() => {
  const jestArgs = process.argv.slice(2);
  const chosen = [];
  while (/^(redis-|valkey-)?[\d.]+$/.test(jestArgs[0] ?? '')) {
    chosen.push(serverNamed(jestArgs.shift()));
  }
  setUpPackage();

  const results = (chosen.length > 0 ? chosen : SERVERS).map((server) => {
    console.error(`\n=== ${server} ===`);
    const env = { REDIS_SERVER: unpackFromConda(server) };
    const passed = runJest([...jestArgs, `--testPathIgnorePatterns=${NEEDS_NO_SERVER}`], env) === 0;
    return { server, passed };
  });

  console.error();
  for (const { server, passed } of results) console.error(`${passed ? 'PASS' : 'FAIL'} ${server}`);
  return results.every(({ passed }) => passed) ? 0 : 1;
});
