import { run } from './process.js';

const NODE_FLAGS = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'].filter(
  (flag) => process.allowedNodeEnvironmentFlags.has(flag),
);

/** A `PATH` in `env` chooses the Node. */
export function runJest(args, env, cwd) {
  const node = env.PATH ? 'node' : process.execPath;
  return run(node, [...NODE_FLAGS, 'node_modules/jest/bin/jest.js', ...args], env, cwd);
}
