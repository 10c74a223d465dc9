import { fileURLToPath } from 'node:url';
import { runNode } from '../support/index.js';

/** Runs a file of this folder in a process of its own, and gives the JSON that it prints. */
export async function runApp(file, ...args) {
  const { stdout } = await runNode([fileURLToPath(new URL(file, import.meta.url)), ...args]);
  return JSON.parse(stdout);
}
