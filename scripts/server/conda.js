import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { cache } from '../paths.js';
import { storeServer } from './store.js';

/** Gives the binary of conda-forge's build, named like `redis-7.4` or `valkey-9.1`. */
export function unpackFromConda(name) {
  return storeServer(name, (folder, scratch) => {
    const args = ['create', '--yes', '--quiet', '--prefix', folder];
    args.push('--root-prefix', join(cache, 'mamba'));
    args.push('--override-channels', '--channel', 'conda-forge', name.replace('-', '-server='));
    // micromamba records each folder under HOME, so it gets another, but keeps the user's settings.
    const settings = ['.mambarc', '.condarc'].map((file) => join(homedir(), file)).find(existsSync);
    const env = { CONDARC: settings, ...process.env, HOME: scratch };
    try {
      execFileSync('micromamba', args, { stdio: 'inherit', env });
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
      throw new Error(`Unpacking ${name} needs micromamba on the PATH.`, { cause: error });
    }
  });
}
