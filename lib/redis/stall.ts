import { KeyspaceError } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Connection } from './connection.js';

/** After this, the commands that wait on a silent socket are given up in any case. */
const MAX_STALL_MS = 24_000;
/** A server that wakes up answers its sockets in any order. */
const GRACE_MS = 1000;
const RETRY_MS = 250;

/**
 * Tells a stalled server from a dead link, for a socket that has fallen silent. A stalled server
 * still has the socket's events and replies, and hanging up would lose them. So the socket is
 * closed only once the server has answered a new one, which `ping` opens.
 */
export async function outwaitStall(
  connection: Connection,
  silence: Lifetime,
  ping: (life: Lifetime) => Promise<void>,
): Promise<void> {
  const answered = async () => {
    while (!silence.ended) {
      const attempt = silence.child();
      try {
        await ping(attempt);
        return await silence.pause(GRACE_MS);
      } catch {
        await silence.pause(RETRY_MS);
      } finally {
        attempt.end();
      }
    }
  };
  await silence.within(MAX_STALL_MS, answered());
  if (!silence.ended) connection.close(new KeyspaceError('UNAVAILABLE', 'the link is dead'));
}
