import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';
import { EVENT_TYPES } from '../../lib/core/event-types.js';
import { root } from '../../scripts/paths.js';

const lib = join(root, 'lib');
const [handlers, services] = ['handlers', 'services'].map((name) =>
  join(root, 'test/types', `${name}.ts`),
);
const entries = [join(lib, 'index.ts'), join(lib, 'testing/index.ts')];

const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), (path) => ts.sys.readFile(path));
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
const serviceWith = (changes) =>
  ts.createLanguageService({
    ...ts.sys,
    useCaseSensitiveFileNames: () => true,
    getCompilationSettings: () => ({ ...options, ...changes }),
    getScriptFileNames: () => [handlers, services, ...entries],
    getScriptVersion: () => '1',
    getScriptSnapshot: (path) => ts.ScriptSnapshot.fromString(ts.sys.readFile(path) ?? ''),
    getDefaultLibFileName: ts.getDefaultLibFilePath,
  });
const service = serviceWith({});

/** The declarations in lib/ that a user meets: the exports, and all that their types name. */
function publicDeclarations() {
  const program = service.getProgram();
  const checker = program.getTypeChecker();
  const found = new Set<ts.Declaration>();
  const isHidden = (node) =>
    ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier ||
    nameOf(node).endsWith('Error.name') ||
    ts.getJSDocTags(node).some(({ tagName }) => tagName.text === 'internal');

  const add = (symbol) => {
    const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    for (const node of target.declarations ?? []) {
      const isOurs = node.getSourceFile().fileName.startsWith(lib);
      const isImplementation = node.body && target.declarations.length > 1;
      if (!isOurs || isImplementation || found.has(node) || isHidden(node)) continue;
      if (ts.isTypeParameterDeclaration(node)) continue;
      found.add(node);
      for (const member of node.members ?? []) {
        if (member.name) add(checker.getSymbolAtLocation(member.name));
      }
      if (!ts.isClassDeclaration(node)) addNamedTypes(node);
    }
  };
  const addNamedTypes = (node) => {
    if (ts.isTypeReferenceNode(node)) add(checker.getSymbolAtLocation(node.typeName));
    if (!ts.isBlock(node)) ts.forEachChild(node, addNamedTypes);
  };
  for (const entry of entries) {
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry))).map(add);
  }
  return [...found];
}

const nameOf = (node) => {
  const name = [node.parent.name?.text, node.name.getText()].filter(Boolean).join('.');
  return `${relative(root, node.getSourceFile().fileName)}: ${name}`;
};
const docOf = (node) => node.jsDoc?.at(-1)?.getText() ?? '';

test.each([
  ['handlers', handlers, service],
  ['services', services, service],
  // Without `strictFunctionTypes`, a parameter may be narrower than what it is given.
  [
    'handlers of an app that is not strict',
    handlers,
    serviceWith({ strict: false, strictNullChecks: true }),
  ],
])('right %s compile, and wrong ones do not', (_name, path, service) => {
  const errors = [
    ...service.getSyntacticDiagnostics(path),
    ...service.getSemanticDiagnostics(path),
  ];
  const described = errors.map(({ file, start, messageText }) => {
    const line = file.getLineAndCharacterOfPosition(start).line + 1;
    return `line ${line}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`;
  });
  expect(described).toEqual([]);
});

test.each([
  ['@OnKeyEvent', handlers, "'expird')"],
  ['a list for @OnKeyEvent', handlers, "'hd']"],
  ['KeyspaceTester.emit', services, "'expird',"],
])('an editor offers the event names in %s', (_name, path, marker) => {
  const position = readFileSync(path, 'utf8').indexOf(marker) + 1;
  const offered = service.getCompletionsAtPosition(path, position, {}).entries;
  expect(offered.map(({ name }) => name).sort()).toEqual([...EVENT_TYPES].sort());
});

test('every option states its default, and its unit if it has one', () => {
  const optional = publicDeclarations().filter(
    (node) => node.questionToken && node.parent.name?.text.endsWith('Options'),
  );
  const lacking = optional.filter((node) => {
    const unit = { Ms: /milliseconds/i, Bytes: /bytes/i }[/(Ms|Bytes)$/.exec(node.name.text)?.[0]];
    return !docOf(node).includes('@default') || (unit && !unit.test(docOf(node)));
  });
  expect(optional.length).toBeGreaterThan(15);
  expect(lacking.map(nameOf)).toEqual([]);
});
