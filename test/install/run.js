// Installs the package as a user would, outside the checkout, and uses it on a real server.
// Usage: run.js [folders]. Each folder has a `node` for the apps to run on. By default, this one.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { pack } from '../../scripts/pack.js';
import { root } from '../../scripts/paths.js';
import { cleanup, onCleanup, RedisServer } from '../support/index.js';
import { makeTempFolder } from '../support/temp-folder.js';
import { checkReadmeLinks, healthController, installArguments, PACKAGE } from './manual.js';
import { runReadmeExample, writeReadmeExample } from './readme.js';

const NOT_IN_A_CLONE = ['.cache', '.git', 'dist', 'node_modules'];
const TIMEOUT_MS = 600_000;
const NODES = process.argv.length > 2 ? process.argv.slice(2) : [dirname(process.execPath)];

const scratch = makeTempFolder();
onCleanup(() => scratch.remove());

/** Throws unless the command succeeds and exits by itself. */
function run(cwd, [command, ...args], env = {}) {
  console.log(`${relative(scratch.path, cwd)}$ ${command} ${args.join(' ')}`);
  const options = { cwd, env: { ...process.env, ...env }, timeout: TIMEOUT_MS, stdio: 'inherit' };
  const { status, error } = spawnSync(command, args, { ...options, killSignal: 'SIGKILL' });
  if (status !== 0) throw error ?? new Error(`${command} exited with ${status}.`);
}

function createApp(name) {
  const app = join(scratch.path, name);
  cpSync(new URL(name, import.meta.url), app, { recursive: true });
  for (const folder of ['src', 'mixed']) {
    cpSync(new URL(folder, import.meta.url), join(app, folder), { recursive: true });
  }
  writeFileSync(join(app, 'src/health.controller.ts'), healthController());
  return app;
}

function npm(app, ...args) {
  run(app, ['npm', ...args, '--include=dev', '--no-audit', '--no-fund', '--loglevel=error']);
}

async function onEachNode(check) {
  const { PATH } = process.env;
  for (const folder of NODES) {
    process.env.PATH = folder + delimiter + PATH;
    run(scratch.path, ['node', '--version']);
    await check();
  }
  process.env.PATH = PATH;
}

async function runOnServer(cwd, command) {
  const server = await RedisServer.start();
  run(cwd, command, { REDIS_URL: server.url });
  await server.stop();
}

const script = (name) => ['npm', 'run', '--silent', name];

async function buildAndStart(app) {
  run(app, script('build'));
  await onEachNode(() => runOnServer(app, script('start')));
}

/** The bundle runs from a folder with no packages, so it must hold all that it needs. */
async function runBundled(app) {
  if (existsSync(join(app, 'node_modules/@opentelemetry/api'))) {
    throw new Error('The optional peer @opentelemetry/api was installed unasked.');
  }
  const folder = join(scratch.path, 'bundle');
  run(app, ['node', 'bundle.js', folder]);
  await onEachNode(() => runOnServer(folder, ['node', 'main.js']));
}

/** Starts the app, and then steers the group that it has registered. An unknown one would fail. */
async function runAppAndCommand(app) {
  const server = await RedisServer.start();
  const env = { REDIS_URL: server.url };
  run(app, script('start'), env);
  for (const words of ['pause close-orders', 'status', 'resume close-orders']) {
    run(app, ['npm', 'exec', '--no', '--', PACKAGE, ...words.split(' ')], env);
  }
  await server.stop();
}

async function checkApp(app) {
  run(app, ['npm', 'ls', '--depth=0', '--omit=dev']);
  const readmeServer = await RedisServer.start();
  writeReadmeExample(app, readmeServer);
  run(app, script('build'));
  await onEachNode(async () => {
    await runReadmeExample(app);
    await runOnServer(app, ['node', 'dist/stop-in-backlog.js']);
    await runOnServer(app, script('test'));
    await runAppAndCommand(app);
    for (const first of ['app', 'library']) {
      await runOnServer(app, ['node', 'mixed/app.mjs', first]);
    }
  });
  await readmeServer.stop();
}

/** A repository of the working tree, so that changes count before they are committed. */
function createRepository() {
  const repository = join(scratch.path, 'repository');
  const filter = (path) => !NOT_IN_A_CLONE.includes(relative(root, path));
  cpSync(root, repository, { recursive: true, filter });
  const git = ['git', '-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
  run(repository, [...git, 'init', '--quiet', '--initial-branch=main']);
  run(repository, [...git, 'add', '.']);
  run(repository, [...git, 'commit', '--quiet', '--no-gpg-sign', '--message=Snapshot']);
  return `git+${pathToFileURL(repository).href}`;
}

try {
  const tarball = pack(scratch.path);
  const [esm, cjs] = ['nest-12-esm', 'nest-11-cjs'].map(createApp);
  for (const [nest, app] of Object.entries({ 11: cjs, 12: esm })) {
    npm(app, ...installArguments(nest, tarball));
    await checkApp(app);
  }
  checkReadmeLinks(esm);
  await runBundled(cjs);

  npm(cjs, 'install', 'ioredis@5.11.1');
  await buildAndStart(cjs);

  npm(esm, 'uninstall', PACKAGE);
  npm(esm, 'install', createRepository());
  await buildAndStart(esm);
  console.log('PASS');
} finally {
  await cleanup();
}
