// What the manual tells users to do, read from its pages so that the two cannot drift apart.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pageNames, readPage } from '../../scripts/docs/pages.js';

export const PACKAGE = 'nestjs-keyspace-notifications';

/** The arguments of the README's `npm` line for that version of Nest, with the tarball in it. */
export function installArguments(nest, tarball) {
  const line = new RegExp(`^npm (install .+?) +# Nest ${nest}$`, 'm');
  const [, words] = line.exec(codeWith(line, ['README.md']));
  return words.split(' ').map((word) => (word === PACKAGE ? tarball : word));
}

export const healthController = () => codeWith(/class HealthController/, pageNames());

/** The README's app, on the server at that URL. */
export function readmeExample(url) {
  const code = codeWith(/NestFactory/, ['README.md']);
  const [address, ...others] = code.match(/redis:\/\/[^']+/g) ?? [];
  if (!address || others.length > 0) throw new Error("The README's example must name one server.");
  return code.replace(address, url);
}

export const readmeOutput = () => /it prints `(.+?)`/.exec(readPage('README.md').prose)[1];

function codeWith(pattern, pages) {
  const blocks = pages.flatMap((name) => readPage(name).blocks);
  const block = blocks.find(({ code }) => pattern.test(code));
  if (!block) throw new Error(`No example in ${pages.join(', ')} matches ${pattern}.`);
  return block.code;
}

export function checkReadmeLinks(app) {
  const installed = join(app, 'node_modules', PACKAGE);
  const readme = readFileSync(join(installed, 'README.md'), 'utf8');
  const targets = Array.from(readme.matchAll(/\]\((?![a-z]+:)([^)#]+)/g), ([, path]) => path);
  const missing = targets.filter((path) => !existsSync(join(installed, path)));
  if (missing.length > 0) throw new Error(`The tarball lacks ${missing.join(', ')}.`);
}
