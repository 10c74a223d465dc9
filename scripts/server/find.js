import { unpackFromConda } from './conda.js';
import { unpackFromDebian } from './debian.js';
import { storedBinary } from './store.js';
import { readVersion } from './version.js';

/** The module runs on 6.0, but some tests need what came with 6.2. */
const OLDEST_FOR_TESTS = '6.2';
const CONDA_SERVER = 'redis-8.8';
const INSTALL_LINE =
  process.platform === 'darwin' ? 'brew install redis' : 'sudo apt-get install redis-server';

/**
 * Gives a server binary: `REDIS_SERVER`, else one on the PATH, else one unpacked into `.cache/`.
 * @returns {string}
 */
export function findServer() {
  const setting = process.env.REDIS_SERVER;
  if (setting) {
    const problem = problemWith(setting, '6.0');
    if (problem) throw new Error(`REDIS_SERVER is "${setting}", which cannot be used: ${problem}`);
    return setting;
  }

  const present = ['redis-server', 'valkey-server', ...['debian', CONDA_SERVER].map(storedBinary)];
  const found = present.find((binary) => !problemWith(binary));
  if (found) return found;

  for (const unpack of [unpackFromDebian, () => unpackFromConda(CONDA_SERVER)]) {
    try {
      const binary = unpack();
      const problem = problemWith(binary);
      if (!problem) return binary;
      console.error(`  Skipped: ${problem}`);
    } catch (error) {
      console.error(`  Skipped: ${error.message.trim()}`);
    }
  }
  throw new Error(
    `Found no Redis ${OLDEST_FOR_TESTS} or later. Set REDIS_SERVER to its path, or install it:\n` +
      `  ${INSTALL_LINE}`,
  );
}

function problemWith(binary, oldest = OLDEST_FOR_TESTS) {
  try {
    const { version, atLeast } = readVersion(binary);
    return atLeast(oldest) ? undefined : `${version} is older than ${oldest}.`;
  } catch (error) {
    return error.message;
  }
}
