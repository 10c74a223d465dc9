import { join, resolve } from 'node:path';
import ts from 'typescript';
import { root } from '../paths.js';

/** Compiles each TypeScript block as a module of its own. The package's name leads to dist/. */
export function exampleProblems(pages) {
  const examples = new Map();
  for (const { name, blocks } of pages) {
    for (const block of blocks.filter(({ language }) => /^(ts|typescript)$/.test(language))) {
      examples.set(join(root, `${name}.${block.line}.ts`), { name, ...block });
    }
  }
  const options = compilerOptions();
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => examples.get(resolve(path))?.code ?? ts.sys.readFile(path);
  const program = ts.createProgram([...examples.keys()], options, host);

  return ts.getPreEmitDiagnostics(program).map(({ file, start, messageText }) => {
    const message = ts.flattenDiagnosticMessageText(messageText, '\n');
    const example = file && examples.get(resolve(file.fileName));
    if (!example) return message;
    const { line } = file.getLineAndCharacterOfPosition(start);
    return `${example.name}:${example.line + line}: ${message}`;
  });
}

function compilerOptions() {
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), (path) =>
    ts.sys.readFile(path),
  );
  const settings = {
    ...config.compilerOptions,
    declaration: false,
    noUnusedLocals: false,
    noUnusedParameters: false,
    types: ['node', 'jest'],
  };
  return ts.convertCompilerOptionsFromJson(settings, root).options;
}
