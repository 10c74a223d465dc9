import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { installFromConda } from '../conda.js';
import { npmInstall } from './npm.js';

/** The newest major version whose long-term support has begun, by Node's release schedule. */
export function newestLts(scratch) {
  const folder = join(scratch, 'releases');
  npmInstall(folder, { dependencies: { 'node-releases': 'latest' } });
  const file = 'node_modules/node-releases/data/release-schedule/release-schedule.json';
  const majors = Object.entries(JSON.parse(readFileSync(join(folder, file), 'utf8')))
    .filter(([, { lts }]) => Date.parse(lts) <= Date.now())
    .map(([name]) => Number(name.slice(1)));
  return String(Math.max(...majors));
}

/** Gives a Node of that major version. In its `env`, `node` and `npm` lead to it. */
export function findNode(major, scratch) {
  let bin = dirname(process.execPath);
  if (!process.versions.node.startsWith(`${major}.`)) {
    const folder = join(scratch, `node-${major}`);
    installFromConda(`nodejs=${major}`, folder, scratch);
    bin = join(folder, 'bin');
  }
  const env = { PATH: bin + delimiter + process.env.PATH };
  const version = execFileSync('node', ['-p', 'process.versions.node'], { env, encoding: 'utf8' });
  return { bin, env, version: version.trim() };
}
