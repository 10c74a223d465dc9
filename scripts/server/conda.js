import { installFromConda } from '../conda.js';
import { storeServer } from './store.js';

/** Gives the binary of conda-forge's build, named like `redis-7.4` or `valkey-9.1`. */
export function unpackFromConda(name) {
  const spec = name.replace('-', '-server=');
  return storeServer(name, (folder, scratch) => installFromConda(spec, folder, scratch));
}
