import { spawnSync } from 'node:child_process';
import { root } from './paths.js';

/** Runs a command on this terminal, by default in the checkout, and gives its exit code. */
export function run(command, args, env = {}, cwd = root) {
  const { status, error } = spawnSync(command, args, {
    cwd,
    stdio: 'inherit',
    env: { ...process.env, ...env },
  });
  if (error) throw error;
  return status ?? 1;
}

/** Runs a script's body and exits with the code it gives. A failure prints its message alone. */
export function main(body) {
  try {
    process.exitCode = body() ?? 0;
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
