import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { DataSource } from 'typeorm';
import { killOnOwnExit, onCleanup, reservePort, until } from '../support/index.js';
import { HOST } from '../support/ports.js';
import { makeTempFolder } from '../support/temp-folder.js';

const USERNAME = 'shop';

const program = (name) => join(process.env.POSTGRES_BIN, name);

/** Postgres refuses to run as root. */
function owner() {
  if (process.getuid() !== 0) return undefined;
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A real server on a loopback port of its own. `connect()` gives a pool of the default size. */
export async function startPostgres() {
  const [folder, user] = [makeTempFolder(), owner()];
  onCleanup(() => folder.remove());
  if (user) chownSync(folder.path, user.uid, user.gid);
  const options = { ...user, cwd: folder.path, stdio: ['ignore', 'ignore', 'pipe'] };
  const setup = ['--auth=trust', `--username=${USERNAME}`, '--no-locale', '--no-sync'];
  execFileSync(program('initdb'), [...setup, folder.path], options);

  const { port, release } = await reservePort();
  onCleanup(release);
  const settings = ['-h', HOST, '-p', String(port), '--unix_socket_directories=', '--fsync=off'];
  await launch(['-D', folder.path, ...settings], options);

  return {
    async connect(entities = []) {
      const login = { host: HOST, port, username: USERNAME, database: 'postgres' };
      const source = new DataSource({ type: 'postgres', ...login, entities, synchronize: true });
      await source.initialize();
      onCleanup(() => source.destroy());
      return source;
    },
  };
}

async function launch(args, options) {
  const child = spawn(program('postgres'), args, options);
  killOnOwnExit(child);
  const closed = once(child, 'close');
  onCleanup(async () => {
    // Unlike SIGKILL, it ends the server's own children and frees their shared memory.
    child.kill('SIGQUIT');
    await closed;
  });
  let log = '';
  child.stderr.on('data', (chunk) => (log += chunk));
  await until(() => log.includes('ready to accept connections'), {
    timeoutMs: 30_000,
    message: () => `Postgres to start. Its log:\n${log}`,
  });
}
