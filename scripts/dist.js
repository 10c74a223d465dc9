import { readdirSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { generateLua } from './lua.js';
import { makeStagingFolder, root } from './paths.js';
import { run } from './process.js';

const PROJECTS = { esm: 'tsconfig.build.json', cjs: 'tsconfig.cjs.json' };
const dist = join(root, 'dist');

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

export function distIsStale() {
  const lib = join(root, 'lib');
  // Folders count too: only their time shows that a file was deleted.
  const sources = [lib, ...readdirSync(lib, { recursive: true }).map((name) => join(lib, name))];
  const configs = ['tsconfig.json', ...Object.values(PROJECTS)].map((name) => join(root, name));
  return Math.max(...[...sources, ...configs].map(modifiedAt)) > modifiedAt(dist);
}

/** Builds aside and renames into place, so that concurrent test runs never load half a build. */
export function buildDist({ checkTypes }) {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  generateLua();
  const startedAt = new Date();
  const staging = makeStagingFolder();
  const built = join(staging, 'dist');
  try {
    for (const [format, project] of Object.entries(PROJECTS)) {
      const args = [tsc, '-p', project, '--outDir', join(built, format)];
      if (!checkTypes) args.push('--noCheck');
      if (run(process.execPath, args) !== 0) throw new Error(`The ${format} build failed.`);
    }
    writeFileSync(join(built, 'cjs', 'package.json'), '{ "type": "commonjs" }\n');
    // Dated from the start, so that an edit made during the build still counts as newer.
    utimesSync(built, startedAt, startedAt);
    replaceDist(built, staging);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

function replaceDist(built, staging) {
  // A concurrent build can get in between the two renames, hence the loop.
  for (let attempt = 0; ; attempt++) {
    try {
      renameSync(dist, join(staging, `replaced-${attempt}`));
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
    }
    try {
      return renameSync(built, dist);
    } catch (error) {
      if (error.code !== 'ENOTEMPTY') throw error;
    }
  }
}
