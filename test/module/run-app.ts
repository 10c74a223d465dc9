import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { killOnOwnExit, onCleanup } from '../support/index.js';

/** Runs a file of this folder in a process of its own, and gives the JSON that it prints. */
export async function runApp(file, ...args) {
  const path = fileURLToPath(new URL(file, import.meta.url));
  const run = promisify(execFile)(process.execPath, [path, ...args]);
  killOnOwnExit(run.child);
  onCleanup(() => void run.child.kill('SIGKILL'));
  return JSON.parse((await run).stdout);
}
