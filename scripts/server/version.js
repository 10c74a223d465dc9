import { execFileSync } from 'node:child_process';

/**
 * Asks a server binary what it is. Throws if it cannot run.
 * @param {string} binary
 */
export function readVersion(binary) {
  const banner = execFileSync(binary, ['--version'], { encoding: 'utf8', stdio: 'pipe' });
  const version = /\bv=(\d+\.\d+\.\d+)/.exec(banner)?.[1];
  if (!version) throw new Error(`${binary} is not a Redis or Valkey server.`);
  return {
    version,
    isValkey: !banner.startsWith('Redis'),
    /**
     * Compares numbers only: Valkey 9.1 is at least '8.8', yet lacks features of Redis 8.8.
     * @param {string} minimum
     */
    atLeast: (minimum) => version.localeCompare(minimum, 'en', { numeric: true }) >= 0,
  };
}
