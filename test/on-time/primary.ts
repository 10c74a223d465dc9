import { Lifetime } from '../../lib/core/lifetime.js';
import { Status } from '../../lib/core/status.js';
import { resolveConnection } from '../../lib/redis/connection-source.js';
import { SingleTopology } from '../../lib/redis/topology.js';
import { onCleanup, until } from '../support/index.js';

/** Connected to the server, without an app around it. */
export async function connectPrimary(server) {
  const life = new Lifetime();
  onCleanup(() => life.end());
  const [primary] = new SingleTopology(resolveConnection(server.connection), new Status(), life)
    .primaries;
  await until(() => primary.connection);
  return primary;
}
