// Usage: npm run test:recipes -- [jest arguments]
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { makeTempFolder } from '../test/support/temp-folder.js';
import { installFromConda } from './conda.js';
import { runJest } from './jest.js';
import { main } from './process.js';
import { setUp } from './set-up.js';

/** Outside the checkout, because root runs Postgres as a user who may not be let in there. */
function installPostgres(scratch) {
  chmodSync(scratch, 0o755);
  const folder = join(scratch, 'postgres');
  installFromConda('postgresql=18', folder, scratch);
  return join(folder, 'bin');
}

main(() => {
  const env = setUp();
  const scratch = makeTempFolder();
  try {
    env.POSTGRES_BIN = process.env.POSTGRES_BIN ?? installPostgres(scratch.path);
    return runJest(['--config=test/recipes/jest.config.js', ...process.argv.slice(2)], env);
  } finally {
    scratch.remove();
  }
});
