import { KeyspaceError } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import { timings } from '../core/timings.js';
import type { Connection } from './connection.js';
import { waitOutWritePause } from './write-pause.js';

/** A server that wakes up answers its sockets in any order. */
const GRACE_MS = 1000;

/**
 * Tells a stalled server from a dead link, for a socket that has fallen silent. A stalled server
 * still has the socket's events and replies, and hanging up would lose them. So the socket is
 * closed only once the server has answered a new one, which `open` gives.
 */
export async function outwaitStall(
  connection: Connection,
  untilNextByte: Lifetime,
  open: (life: Lifetime) => Promise<Connection>,
): Promise<void> {
  let isPaused = false;
  const answer = async () => {
    while (!untilNextByte.ended) {
      const attempt = untilNextByte.child();
      try {
        const fresh = await open(attempt);
        await fresh.ping();
        // A write pause silences only the sockets that have sent something that might write.
        isPaused = true;
        waitOutWritePause(fresh);
        await fresh.ping();
        await untilNextByte.pause(GRACE_MS);
        return true;
      } catch {
        await untilNextByte.pause(timings.retry);
      } finally {
        attempt.end();
      }
    }
    return false;
  };
  const answered = answer();
  while (!(await untilNextByte.within(timings.stall, answered)) && isPaused) isPaused = false;
  if (!untilNextByte.ended) connection.close(new KeyspaceError('UNAVAILABLE', 'the link is dead'));
}
