import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../process.js';

/** Makes the manifest the folder's package.json, and installs the newest versions that it allows. */
export function npmInstall(folder, manifest, env) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  const args = ['install', '--prefix', folder, '--no-package-lock'];
  args.push('--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error');
  if (run('npm', args, env) !== 0) throw new Error(`\`npm install\` failed in ${folder}.`);
}
