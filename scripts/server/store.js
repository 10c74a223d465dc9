import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cache, makeStagingFolder } from '../paths.js';
import { readVersion } from './version.js';

/** Where the unpacked server of that name is, or would be. */
export function storedBinary(name) {
  const program = name.startsWith('valkey') ? 'valkey-server' : 'redis-server';
  return join(cache, 'servers', name, 'bin', program);
}

/**
 * Gives a server's binary, calling `unpack(folder, scratchFolder)` the first time.
 * The folder appears whole or not at all, so concurrent and interrupted runs do no harm.
 */
export function storeServer(name, unpack) {
  const binary = storedBinary(name);
  if (existsSync(binary)) return binary;

  console.error(`Unpacking a server into .cache/servers/${name}...`);
  const home = dirname(dirname(binary));
  const staging = makeStagingFolder();
  const unpacked = join(staging, name);
  try {
    unpack(unpacked, staging);
    readVersion(binary.replace(home, () => unpacked));
    mkdirSync(dirname(home), { recursive: true });
    renameSync(unpacked, home);
  } catch (error) {
    if (!existsSync(binary)) throw error;
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  return binary;
}
