// Lint rules match an import's text, which cannot tell where `../` leads from a nested folder.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';
import { root } from './paths.js';

const BELOW_ENGINE = ['durable', 'on-time', 'notifications', 'redis', 'core', 'packages'];

/** What each part of lib/ may import besides itself. */
const ALLOWED = {
  core: ['packages'],
  redis: ['core', 'packages'],
  notifications: ['redis', 'core', 'packages'],
  'on-time': ['notifications', 'redis', 'core', 'packages'],
  durable: ['notifications', 'redis', 'core', 'packages'],
  engine: BELOW_ENGINE,
  cli: ['engine', ...BELOW_ENGINE],
  handlers: ['core', 'Nest', 'packages'],
  module: ['handlers', 'engine', ...BELOW_ENGINE, 'Nest'],
  index: ['module', 'handlers', 'engine', ...BELOW_ENGINE],
  testing: ['index', 'module', 'handlers', 'engine', ...BELOW_ENGINE, 'Nest'],
};

const lib = join(root, 'lib');
const { name: ownName } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

const partOf = (path) =>
  relative(lib, path)
    .split(sep)[0]
    .replace(/\.[jt]s$/, '');

function targetOf(specifier, file) {
  if (specifier.startsWith('.')) return partOf(resolve(dirname(file), specifier));
  if (specifier.split('/')[0] === ownName) return 'the built package';
  return specifier.startsWith('@nestjs/') ? 'Nest' : 'packages';
}

function violationsIn(file) {
  const part = partOf(file);
  const name = relative(root, file);
  if (!Object.hasOwn(ALLOWED, part)) {
    return [`${name}: belongs in one of ${Object.keys(ALLOWED).join(', ')}`];
  }
  const source = readFileSync(file, 'utf8');
  return ts.preProcessFile(source, true, true).importedFiles.flatMap(({ fileName, pos }) => {
    const target = targetOf(fileName, file);
    if (target === part || ALLOWED[part].includes(target)) return [];
    const line = source.slice(0, pos).split('\n').length;
    return [`${name}:${line}: ${part} must not import ${target} ('${fileName}')`];
  });
}

const violations = readdirSync(lib, { recursive: true })
  .filter((name) => /\.[cm]?ts$/.test(name))
  .flatMap((name) => violationsIn(join(lib, name)));

for (const violation of violations) console.error(violation);
process.exitCode = violations.length > 0 ? 1 : 0;
