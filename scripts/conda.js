import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { cache } from './paths.js';

/** Installs conda-forge's newest match of a spec, such as `nodejs=20`, into the folder. */
export function installFromConda(spec, folder, scratch) {
  const args = ['create', '--yes', '--quiet', '--prefix', folder];
  args.push('--root-prefix', join(cache, 'mamba'));
  args.push('--override-channels', '--channel', 'conda-forge', spec);
  // micromamba records each folder under HOME, so it gets another, but keeps the user's settings.
  const settings = ['.mambarc', '.condarc'].map((file) => join(homedir(), file)).find(existsSync);
  const env = { CONDARC: settings, ...process.env, HOME: scratch };
  try {
    execFileSync('micromamba', args, { stdio: 'inherit', env });
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
    throw new Error(`Installing ${spec} needs micromamba on the PATH.`, { cause: error });
  }
}
