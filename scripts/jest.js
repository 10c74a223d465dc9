import { run } from './process.js';

const NODE_FLAGS = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'].filter(
  (flag) => process.allowedNodeEnvironmentFlags.has(flag),
);

export function runJest(args, env) {
  return run(process.execPath, [...NODE_FLAGS, 'node_modules/jest/bin/jest.js', ...args], env);
}
