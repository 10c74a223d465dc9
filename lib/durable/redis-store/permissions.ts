import { toArgument } from '../../core/bytes.js';
import { hasCode, isReply, KeyspaceError, messageOf } from '../../core/errors.js';
import type { Connection } from '../../redis/connection.js';
import type { Ledger } from './ledger.js';

/**
 * Commands that scripts need only now and then, each with harmless arguments. A refusal in the
 * middle of a script could leave its work half done, so they are tried beforehand.
 */
const TRIALS = {
  hlen: [],
  hkeys: [],
  hstrlen: [''],
  zscore: [''],
  zrangebyscore: [0, 0],
  zcount: [0, 0],
  pexpiretime: [],
};

/** Throws, with the fix, if the ACL lacks any of them, or the server cannot run the scripts. */
export async function checkPermissions({ keys, buckets }: Ledger, timeoutMs: number) {
  // A proxy may hide a Cluster, which shows in a script with keys of two slots.
  const pair = ['a', 'b'].map((name) => toArgument(keys.namespace.own + name));
  const trySlots = (to: Connection) => to.send('eval', ['return 0', 2, ...pair]);
  await (keys.isCluster ? undefined : buckets.read(0, trySlots, timeoutMs))?.catch(
    (error: unknown) => {
      if (isReply(error, 'CROSSSLOT')) throw new KeyspaceError('MISCONFIGURED', messageOf(error));
    },
  );
  const key = keys.part(keys.registrySlot, 'none', 'index');
  const missing: string[] = [];
  const trials = Object.entries(TRIALS).map(async ([command, args]) => {
    try {
      await buckets.read(keys.registrySlot, (to) => to.send(command, [key, ...args]), timeoutMs);
    } catch (error) {
      const refusal = hasCode(error, 'REFUSED') ? error.message : '';
      if (/NOPERM.*command/.test(refusal)) missing.push(`+${command}`);
      // Before Redis 7 the scripts do without it.
      else if (command !== 'pexpiretime' || !refusal.includes('unknown command')) throw error;
    }
  });
  await Promise.all(trials);
  if (missing.length === 0) return;
  const message = `The ledger of durable groups needs commands that this user lacks. Add ${missing.join(' ')} to its ACL`;
  throw new KeyspaceError('MISCONFIGURED', message);
}
