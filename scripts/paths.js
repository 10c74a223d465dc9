import { mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
export const cache = join(root, '.cache');

/** A private folder on the checkout's file system, so that a rename out of it is atomic. */
export function makeStagingFolder() {
  mkdirSync(cache, { recursive: true });
  return mkdtempSync(join(cache, 'staging-'));
}
