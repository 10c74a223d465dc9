import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { root } from '../paths.js';
import { lineAt, readPage } from './pages.js';

const RELATIVE_LINK = /\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)/g;

/** Finds the relative links that lead to no file, or to no heading in it. */
export function linkProblems({ name, prose }) {
  const text = prose.replace(/`[^`\n]*`/g, '');
  return [...text.matchAll(RELATIVE_LINK)].flatMap(({ 1: path, 2: anchor, index }) => {
    const place = `${name}:${lineAt(text, index)}`;
    const target = path ? posix.join(posix.dirname(name), path) : name;
    if (!existsSync(join(root, target))) return `${place}: there is no ${target}`;
    if (!anchor || !target.endsWith('.md') || anchorsOf(target).includes(anchor)) return [];
    return `${place}: ${target} has no heading #${anchor}`;
  });
}

/** As GitHub names them. */
function anchorsOf(name) {
  return Array.from(readPage(name).prose.matchAll(/^#+ (.+)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}
