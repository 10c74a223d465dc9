import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterOwnExit } from './watchdog.js';

/** A folder that goes on `remove()`, or at the latest with this process. */
export function makeTempFolder() {
  const path = mkdtempSync(join(tmpdir(), 'keyspace-test-'));
  const callOff = afterOwnExit('rm', '-rf', path);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true });
      callOff();
    },
  };
}
