// Usage: npm run bench -- [measures] [--rounds=3] [--scale=1]
import { main, run } from './process.js';
import { unpackFromConda } from './server/conda.js';
import { findServer } from './server/find.js';
import { setUpPackage } from './set-up.js';

/** The server on which the figures of docs/performance.md are measured. */
const PUBLISHED = 'redis-8.8';

function chooseServer() {
  if (process.env.REDIS_SERVER) return findServer();
  try {
    return unpackFromConda(PUBLISHED);
  } catch (error) {
    console.error(`  Skipped: ${error.message.trim()}`);
    console.error(`The published figures are for ${PUBLISHED}. REDIS_SERVER can name its binary.`);
    return findServer();
  }
}

main(() => {
  setUpPackage();
  const args = ['bench/run.js', ...process.argv.slice(2)];
  return run(process.execPath, args, { REDIS_SERVER: chooseServer() });
});
