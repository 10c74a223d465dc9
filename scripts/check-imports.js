// Lint rules match an import's text, which cannot tell where `../` leads from a nested folder.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import ts from 'typescript';
import { root } from './paths.js';

const BELOW_ENGINE = [
  'durable',
  'on-time',
  'sharing',
  'notifications',
  'redis',
  'core',
  'packages',
];

/** What each part of lib/ may import besides itself. */
const ALLOWED = {
  core: ['packages'],
  redis: ['core', 'packages'],
  notifications: ['redis', 'core', 'packages'],
  'on-time': ['notifications', 'redis', 'core', 'packages'],
  sharing: ['notifications', 'redis', 'core', 'packages'],
  durable: ['sharing', 'notifications', 'redis', 'core', 'packages'],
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

const importsIn = (source) => ts.preProcessFile(source, true, true).importedFiles;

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
  return importsIn(source).flatMap(({ fileName, pos }) => {
    const target = targetOf(fileName, file);
    if (target === part || ALLOWED[part].includes(target)) return [];
    const line = source.slice(0, pos).split('\n').length;
    return [`${name}:${line}: ${part} must not import ${target} ('${fileName}')`];
  });
}

const visited = new Set();

/** Imports of types count too. `trail` has the files that have led to this one. */
function circlesFrom(file, trail = []) {
  if (trail.includes(file)) {
    const circle = [...trail.slice(trail.indexOf(file)), file].map((each) => relative(root, each));
    return [`These import each other in a circle: ${circle.join(' -> ')}`];
  }
  if (visited.has(file) || !existsSync(file)) return [];
  visited.add(file);
  return importsIn(readFileSync(file, 'utf8'))
    .filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName }) => resolve(dirname(file), fileName.replace(/\.js$/, '.ts')))
    .flatMap((next) => circlesFrom(next, [...trail, file]));
}

const violations = readdirSync(lib, { recursive: true })
  .filter((name) => /\.[cm]?ts$/.test(name))
  .flatMap((name) => [...violationsIn(join(lib, name)), ...circlesFrom(join(lib, name))]);

for (const violation of violations) console.error(violation);
process.exitCode = violations.length > 0 ? 1 : 0;
