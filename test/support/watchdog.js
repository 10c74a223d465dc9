import { spawn } from 'node:child_process';

/**
 * Runs a command once this process has ended, and gives a function that calls it off.
 * Exit handlers miss SIGKILL and do not run inside jest; a pipe closes however its writer ends.
 * @param {string[]} command
 * @returns {() => void}
 */
export function afterOwnExit(...command) {
  const watchdog = spawn('/bin/sh', ['-c', 'read -r _; exec "$@"', 'watchdog', ...command], {
    // Its own process group, so that it survives Ctrl-C.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watchdog.unref();
  watchdog.stdin.unref();
  return () => void watchdog.kill('SIGKILL');
}

/**
 * Makes sure that a child does not outlive this process.
 * @param {import('node:child_process').ChildProcess} child
 */
export function killOnOwnExit(child) {
  if (child.pid === undefined) return;
  // `kill` is a shell built-in; slim systems have no such program.
  child.once('exit', afterOwnExit('/bin/sh', '-c', `kill -9 ${child.pid}`));
}
