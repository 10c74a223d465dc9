// Turns the ledger's .lua files into one TypeScript module, which bundlers can follow.
// This runs before `npm ci`, so it uses Node's own modules only.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { root } from './paths.js';

const store = join(root, 'lib/durable/redis-store');
const folders = [join(store, 'lua'), join(store, 'migration/lua')];
const target = join(folders[0], 'sources.generated.ts');

/** Each line `--#include name` stands for parts/name.lua, unless that is there already. */
function expand(file, included) {
  return readFileSync(file, 'utf8').replace(/^--#include (\S+)$/gm, (_, name) => {
    if (included.has(name)) return '';
    const paths = folders.map((folder) => join(folder, 'parts', `${name}.lua`));
    return expand(paths.find(existsSync) ?? paths[0], included.add(name));
  });
}

/** Redis makes a script's functions anew on every call, so those that it never uses are left out. */
function withoutUnused(source) {
  const functions = /^local function (\w+)\((?:.* end|[^]*?^end)\n/gm;
  const isUsed = (name) => source.match(new RegExp(`\\b${name}\\b`, 'g')).length > 1;
  const rest = source.replace(functions, (whole, name) => (isUsed(name) ? whole : ''));
  return rest === source ? source : withoutUnused(rest);
}

/** Each script's whole text, by its name. The line numbers in Redis's errors refer to this text. */
export function luaSources() {
  const paths = folders.flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
  return paths
    .filter((path) => path.endsWith('.lua'))
    .map((path) => [
      basename(path, '.lua'),
      withoutUnused(expand(path, new Set()).replace(/^\s*(--.*)?\n/gm, '')),
    ]);
}

export function generateLua() {
  const lines = luaSources().map(
    ([name, source]) => `export const ${name}: string = ${JSON.stringify(source)};\n`,
  );
  const text = `// Generated from the .lua files by scripts/lua.js.\n${lines.join('')}`;
  if (!existsSync(target) || readFileSync(target, 'utf8') !== text) writeFileSync(target, text);
}
