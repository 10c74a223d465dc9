import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { storeServer } from './store.js';

const LAUNCHER = `#!/bin/sh
home=$(dirname "$0")/..
for libraries in "$home"/usr/lib/*-linux-* "$home"/lib/*-linux-*; do
  LD_LIBRARY_PATH=$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
export LD_LIBRARY_PATH
exec "$home/usr/bin/redis-server" "$@"
`;

/** Gives the binary of the distribution's build. Needs no root and changes nothing outside. */
export function unpackFromDebian() {
  return storeServer('debian', (folder, scratch) => {
    mkdirSync(join(folder, 'bin'), { recursive: true });
    for (const archive of downloadPackages(scratch)) {
      execFileSync('dpkg', ['-x', archive, folder], { stdio: 'pipe' });
    }
    writeFileSync(join(folder, 'bin', 'redis-server'), LAUNCHER, { mode: 0o755 });
  });
}

/** Downloads the server and whichever of its libraries the system lacks. */
function downloadPackages(scratch) {
  const lists = join(scratch, 'lists');
  const archives = join(scratch, 'archives');
  for (const folder of [lists, archives]) mkdirSync(join(folder, 'partial'), { recursive: true });

  // The system's hooks are cleared because they write to the system's own caches.
  const config = join(scratch, 'apt.conf');
  writeFileSync(
    config,
    `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::lists "${lists}";
Dir::State::extended_states "${join(scratch, 'extended_states')}";
Dir::Cache "${scratch}";
Dir::Cache::archives "${archives}";
Dir::Log "${scratch}";
Debug::NoLocking "true";
`,
  );
  const aptGet = (...args) =>
    execFileSync('apt-get', ['-qq', '-c', config, ...args], { stdio: 'pipe' });
  aptGet('update');
  aptGet(
    'install',
    '--download-only',
    '--reinstall',
    '--no-install-recommends',
    'redis-server',
    'redis-tools',
  );

  return readdirSync(archives)
    .filter((name) => name.endsWith('.deb'))
    .map((name) => join(archives, name));
}
