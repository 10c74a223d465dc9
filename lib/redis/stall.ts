import { KeyspaceError } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Connection } from './connection.js';
import { waitOutWritePause } from './write-pause.js';

/** After this, the commands that wait on a silent socket are given up, unless writes are paused. */
const MAX_STALL_MS = 24_000;
/** A server that wakes up answers its sockets in any order. */
const GRACE_MS = 1000;
const RETRY_MS = 250;

/**
 * Tells a stalled server from a dead link, for a socket that has fallen silent. A stalled server
 * still has the socket's events and replies, and hanging up would lose them. So the socket is
 * closed only once the server has answered a new one, which `open` gives.
 */
export async function outwaitStall(
  connection: Connection,
  silence: Lifetime,
  open: (life: Lifetime) => Promise<Connection>,
): Promise<void> {
  let isPaused = false;
  const answer = async () => {
    while (!silence.ended) {
      const attempt = silence.child();
      try {
        const fresh = await open(attempt);
        await fresh.ping();
        // A write pause silences only the sockets that have sent something that might write.
        isPaused = true;
        waitOutWritePause(fresh);
        await fresh.ping();
        await silence.pause(GRACE_MS);
        return true;
      } catch {
        await silence.pause(RETRY_MS);
      } finally {
        attempt.end();
      }
    }
    return false;
  };
  const answered = answer();
  while (!(await silence.within(MAX_STALL_MS, answered)) && isPaused) isPaused = false;
  if (!silence.ended) connection.close(new KeyspaceError('UNAVAILABLE', 'the link is dead'));
}
