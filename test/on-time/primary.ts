import { Lifetime } from '../../lib/core/lifetime.js';
import { Status } from '../../lib/core/status.js';
import { Scanner } from '../../lib/notifications/scanner.js';
import { resolveConnection } from '../../lib/redis/connection-source.js';
import { Topology } from '../../lib/redis/topology.js';
import { onCleanup, until } from '../support/index.js';

/** Connected to the server, without an app around it. */
export async function connectPrimary(server) {
  const life = new Lifetime();
  onCleanup(() => life.end());
  const [primary] = new Topology(resolveConnection(server.connection), new Status(), life)
    .primaries;
  await until(() => primary.connection);
  return Object.assign(primary, { scanner: new Scanner(primary.clock) });
}
