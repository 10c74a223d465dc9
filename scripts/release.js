// The last release, built from this repository's history, for the tests that need the real thing.
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cache, makeStagingFolder } from './paths.js';
import { run } from './process.js';

const COMMIT = '228c77e';

/** Gives its folder, which has the packages of its own lock file. Only the first call builds. */
export function buildRelease() {
  const home = join(cache, `release-${COMMIT}`);
  if (existsSync(home)) return home;

  console.error(`Building the release into .cache/release-${COMMIT}...`);
  const staging = makeStagingFolder();
  const [archive, folder] = [join(staging, 'release.tar'), join(staging, 'release')];
  const install = ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  try {
    mkdirSync(folder);
    for (const [command, ...args] of [
      ['git', 'archive', '--output', archive, COMMIT],
      ['tar', '-xf', archive, '-C', folder],
      ['npm', ...install, '--loglevel=error', '--prefix', folder],
      [process.execPath, join(folder, 'scripts/build.js')],
    ]) {
      if (run(command, args) !== 0) throw new Error(`\`${command} ${args.join(' ')}\` failed.`);
    }
    renameSync(folder, home);
  } catch (error) {
    // Another run may have got there first.
    if (!existsSync(home)) throw error;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  return home;
}
