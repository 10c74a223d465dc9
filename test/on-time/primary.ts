import { Lifetime } from '../../lib/core/lifetime.js';
import { Primary } from '../../lib/redis/primary.js';
import { onCleanup, until } from '../support/index.js';

/** Connected to the server, without an app around it. */
export async function connectPrimary(server) {
  const life = new Lifetime();
  onCleanup(() => life.end());
  const primary = new Primary(server.connection, '', life, { db: 0, changed() {} });
  await until(() => primary.connection);
  return primary;
}
