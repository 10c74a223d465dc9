import { rmSync } from 'node:fs';
import { pack } from './pack.js';
import { makeStagingFolder } from './paths.js';
import { main, run } from './process.js';
import { setUpPackage } from './set-up.js';

main(() => {
  setUpPackage();
  const folder = makeStagingFolder();
  try {
    const tarball = pack(folder);
    const check = (...command) => run('npm', ['exec', '--no', '--', ...command, tarball]);
    return check('publint', 'run', '--strict') || check('attw');
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
});
