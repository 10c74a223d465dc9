import { ignoreRefusal } from '../core/errors.js';
import type { Connection } from '../redis/connection.js';
import { infoField } from '../redis/identity.js';
import type { Primary } from '../redis/primary.js';
import { parseMessage } from './parse.js';

/**
 * No probe can test flag `e`, so where the flags cannot be read only the server's evictions show
 * whether it is on. Gives a check that says whether the server has evicted keys and sent no event.
 */
export function evictionCheck(
  primary: Primary,
  commands: Connection,
): (on: string) => Promise<boolean> {
  /** Set once an eviction was heard, or cannot be listened for. */
  let isSettled = false;
  let witness: Connection | undefined;
  let countBefore = NaN;

  async function readCount(): Promise<number> {
    const info = await commands.send<string>('info', ['stats']).catch(ignoreRefusal);
    return Number(infoField(info, 'evicted_keys'));
  }

  // On a socket of its own, since the keys of all apps and databases count.
  async function listen(pattern: string): Promise<void> {
    const connection = (witness = await primary.openBeside(commands));
    const settle = () => {
      isSettled = true;
      connection.close();
    };
    connection.onMessage((...message) => parseMessage(...message)?.type === 'evicted' && settle());
    await connection.send('psubscribe', [pattern]).catch(settle);
  }

  return async (on) => {
    if (isSettled) return false;
    const hasEvicted = (await readCount()) > countBefore;
    if (witness?.life.ended === false) {
      await witness.ping().catch(() => undefined);
      return hasEvicted && !witness.life.ended;
    }
    if (on.includes('E')) await listen('__keyevent@*__:evicted');
    // Through `K` it gets every event of the server, so that waits until there are evictions.
    else if (hasEvicted) await listen('__keyspace@*__:*');
    countBefore = await readCount();
    return false;
  };
}
