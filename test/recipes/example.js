// The manual's code, read from its pages so that the two cannot drift apart.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { readPage } from '../../scripts/docs/pages.js';
import { makeStagingFolder } from '../../scripts/paths.js';
import { onCleanup } from '../support/index.js';

const compilerOptions = {
  module: 'ES2022',
  target: 'ES2022',
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
};

export function codeWith(page, text) {
  const block = readPage(page).blocks.find(({ code }) => code.includes(text));
  if (!block) throw new Error(`No example in ${page} has "${text}".`);
  return block.code;
}

/** Gives the compiled file. `check:docs` checks the types. */
export function compile(code) {
  // Inside the checkout, where its imports resolve.
  const folder = makeStagingFolder();
  onCleanup(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'example.mjs');
  writeFileSync(file, ts.transpile(code, compilerOptions));
  return file;
}

export const recipeCode = (className) => codeWith('docs/recipes.md', `export class ${className} `);

export const importRecipe = (className) => import(compile(recipeCode(className)));
