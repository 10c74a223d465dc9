import { hasCode, KeyspaceError } from '../../core/errors.js';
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
};

/** Throws, with the fix, if the ACL lacks any of them. */
export async function checkPermissions({ keys, buckets }: Ledger, timeoutMs: number) {
  const key = keys.part(keys.registrySlot, 'none', 'index');
  const refusals = await Promise.all(
    Object.entries(TRIALS).map(([command, args]) =>
      buckets
        .read(keys.registrySlot, (to) => to.send(command, [key, ...args]), timeoutMs)
        .then(
          () => [],
          (error: unknown) => {
            if (!hasCode(error, 'REFUSED') || !/NOPERM.*command/.test(error.message)) throw error;
            return [`+${command}`];
          },
        ),
    ),
  );
  const missing = refusals.flat().join(' ');
  if (!missing) return;
  const message = `The ledger of durable groups needs commands that this user lacks. Add ${missing} to its ACL`;
  throw new KeyspaceError('MISCONFIGURED', message);
}
