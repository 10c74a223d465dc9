// This file and its imports run before `npm ci`, so they use Node's own modules only.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { buildDist, distIsStale } from './dist.js';
import { root } from './paths.js';
import { run } from './process.js';
import { findServer } from './server/find.js';

export function setUpPackage() {
  // npm writes this file last, so an interrupted install counts as missing.
  if (!existsSync(join(root, 'node_modules', '.package-lock.json'))) {
    console.error('Installing dependencies...');
    const args = ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
    if (run('npm', [...args, '--loglevel=error']) !== 0) throw new Error('`npm ci` failed.');
  }
  // Types are left to `npm run typecheck`, so that unfinished code can be tested.
  if (distIsStale()) buildDist({ checkTypes: false });
}

/** Makes a fresh clone ready to run, and gives the environment that names its server. */
export function setUp() {
  setUpPackage();
  return { REDIS_SERVER: findServer() };
}
