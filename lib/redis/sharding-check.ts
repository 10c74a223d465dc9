import { type Bytes, toArgument } from '../core/bytes.js';
import { isTransient, KeyspaceError, messageOf } from '../core/errors.js';
import type { Primary } from './primary.js';
import type { Topology } from './topology.js';

/** Finds a proxy that hides a Cluster, by a script that does nothing with keys of two slots. */
export class ShardingCheck {
  problem: KeyspaceError | undefined;

  constructor(
    topology: Topology,
    private readonly keyPrefix: Bytes,
    private readonly changed: () => void,
  ) {
    if (topology.isCluster) return;
    const [primary] = topology.primaries;
    this.problem = primary.describe(new KeyspaceError('UNAVAILABLE', 'no script has run yet'));
    void this.run(primary);
  }

  private async run(primary: Primary): Promise<void> {
    const keys = ['a', 'b'].map((name) => toArgument(this.keyPrefix + name));
    for (let connection; (connection = await primary.whenConnected(primary.life));) {
      try {
        await connection.send('eval', ['return 0', keys.length, ...keys]);
        return this.report(undefined);
      } catch (error) {
        const message = messageOf(error);
        const isSharded = message.includes('CROSSSLOT');
        // Any other refusal is met, and explained, when the groups' own scripts run.
        if (!isSharded && !isTransient(error)) return this.report(undefined);
        this.report(
          primary.describe(isSharded ? new KeyspaceError('MISCONFIGURED', message) : error),
        );
      }
      await connection.life.pause(1000);
    }
  }

  private report(problem: KeyspaceError | undefined): void {
    this.problem = problem;
    this.changed();
  }
}
