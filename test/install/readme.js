import { strictEqual } from 'node:assert';
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { killOnOwnExit, onCleanup, until } from '../support/index.js';
import { readmeExample, readmeOutput } from './manual.js';

const TIMEOUT_MS = 60_000;

export function writeReadmeExample(app, server) {
  writeFileSync(join(app, 'src/readme.ts'), readmeExample(server.url));
}

/** The built example must close its order once, and end on `SIGTERM`. */
export async function runReadmeExample(app) {
  const options = { cwd: app, stdio: ['ignore', 'pipe', 'inherit'] };
  const child = spawn('node', ['dist/readme.js'], options);
  killOnOwnExit(child);
  onCleanup(() => child.kill('SIGKILL'));
  let [output, hasEnded] = ['', false];
  child.stdout.on('data', (chunk) => (output += chunk));
  child.once('close', () => (hasEnded = true));

  const line = readmeOutput();
  const count = () => output.split('\n').filter((printed) => printed === line).length;
  const story = () => `"${line}" from the README's example, which printed:\n${output}`;
  await until(() => count() > 0 || hasEnded, { timeoutMs: TIMEOUT_MS, message: story });
  child.kill('SIGTERM');
  await until(() => hasEnded, { timeoutMs: TIMEOUT_MS, message: 'the example to end' });

  strictEqual(count(), 1, `Expected once: ${story()}`);
  // Nest raises the signal again once its hooks have succeeded.
  strictEqual(child.signalCode, 'SIGTERM');
  console.log(line);
}
