import { type Bytes, toArgument } from '../core/bytes.js';
import { isTransient, KeyspaceError, messageOf } from '../core/errors.js';
import type { Topology } from './topology.js';

/** Finds a proxy that hides a Cluster, by a script that does nothing with keys of two slots. */
export async function checkSharding(topology: Topology, keyPrefix: Bytes): Promise<void> {
  if (topology.isCluster) return;
  const [primary] = topology.primaries;
  const keys = ['a', 'b'].map((name) => toArgument(keyPrefix + name));
  const setProblem = topology.status.source('blocking');
  setProblem(primary.describe(new KeyspaceError('UNAVAILABLE', 'no script has run yet')));
  for (let connection; (connection = await primary.whenConnected(primary.life));) {
    try {
      await connection.send('eval', ['return 0', keys.length, ...keys]);
      return setProblem();
    } catch (error) {
      const message = messageOf(error);
      const isSharded = message.includes('CROSSSLOT');
      // Any other refusal is met, and explained, when the groups' own scripts run.
      if (!isSharded && !isTransient(error)) return setProblem();
      setProblem(primary.describe(isSharded ? new KeyspaceError('MISCONFIGURED', message) : error));
    }
    await connection.life.pause(1000);
  }
}
