import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../paths.js';

const FENCED = /^( *)```(\w*).*\n([^]*?)^\1```$/gm;

export function pageNames() {
  const docs = readdirSync(join(root, 'docs'), { recursive: true, encoding: 'utf8' }).filter(
    (name) => name.endsWith('.md'),
  );
  return ['README.md', 'CHANGELOG.md', ...docs.map((name) => `docs/${name}`)];
}

export const lineAt = (text, offset) => text.slice(0, offset).split('\n').length;

/** Splits a page into its code blocks and its prose, which keeps its line numbers. */
export function readPage(name) {
  const text = readFileSync(join(root, name), 'utf8');
  const blocks = Array.from(text.matchAll(FENCED), ({ 2: language, 3: code, index }) => {
    return { language, code, line: lineAt(text, index) + 1 };
  });
  return { name, blocks, prose: text.replace(FENCED, (block) => block.replace(/.+/g, '')) };
}
