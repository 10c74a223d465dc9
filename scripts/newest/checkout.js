import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../paths.js';
import { npmInstall } from './npm.js';

const COPIED = ['dist', 'lib', 'sample', 'scripts', 'test', 'jest.config.js', 'tsconfig.json'];
const NEST = ['common', 'core', 'microservices', 'platform-express', 'testing'];
/** The event emitter that goes with each Nest. */
const EMITTERS = { 11: '3', 12: '12' };
/** They build and check the repository. No test loads them. */
const TOOLS = /^(@arethetypeswrong\/|@nestjs\/(cli|terminus)$|bullmq|oxlint|prettier|publint)/;
/** Only `test:recipes` loads them. */
const RECIPES = /^(@nestjs-cls\/|pg$|typeorm$)/;

const readManifest = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** Copies the built checkout, and gives it the newest ioredis and Nest up to `11` or `12.7`. */
export function copyCheckout(folder, nest, env) {
  const [major] = nest.split('.');
  if (!EMITTERS[major]) throw new Error(`Unknown Nest "${nest}". Choose one such as 11 or 12.7.`);
  for (const name of COPIED) cpSync(join(root, name), join(folder, name), { recursive: true });

  const manifest = readManifest(root);
  const devDependencies = Object.fromEntries([
    ...Object.entries(manifest.devDependencies).filter(
      ([name]) => !TOOLS.test(name) && !RECIPES.test(name),
    ),
    // A range, because not every package of Nest has every minor version.
    ...NEST.map((name) => [`@nestjs/${name}`, `>=${major} <=${nest}`]),
    ['@nestjs/event-emitter', EMITTERS[major]],
    ['ioredis', 'latest'],
  ]);
  npmInstall(folder, { ...manifest, scripts: {}, devDependencies }, env);
}

/** The versions that the copy has got. */
export function versionsIn(folder) {
  return ['@nestjs/core', '@nestjs/common', 'ioredis']
    .map((name) => `${name} ${readManifest(join(folder, 'node_modules', name)).version}`)
    .join(', ');
}
