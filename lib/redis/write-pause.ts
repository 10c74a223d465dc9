import { hasCode } from '../core/errors.js';
import type { Connection } from './connection.js';

const refusing = new WeakSet<Connection>();

/**
 * Makes the commands that follow wait for the end of a `CLIENT PAUSE WRITE`. During one, Redis
 * reports an overdue key as gone but neither deletes it nor sends its event. A script is held
 * back, since it might write, and so is everything behind it on the connection.
 */
export function waitOutWritePause(connection: Connection): void {
  if (refusing.has(connection)) return;
  connection.send('eval', ['return', 0]).catch((error: unknown) => {
    if (hasCode(error, 'REFUSED')) refusing.add(connection);
  });
}
