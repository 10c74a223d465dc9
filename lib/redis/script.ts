import { createHash } from 'node:crypto';
import { messageOf } from '../core/errors.js';
import type { Argument, Connection } from './connection.js';

/** A Lua script, sent whole once per connection and by its digest from then on. */
export class Script<Reply> {
  private readonly digest: string;
  private readonly knownTo = new WeakSet<Connection>();

  constructor(private readonly source: string) {
    this.digest = createHash('sha1').update(source).digest('hex');
  }

  /** Strings in the reply are Buffers. */
  async run(connection: Connection, keys: Argument[], args: Argument[]): Promise<Reply> {
    const send = (command: string, script: string) =>
      connection.sendForBuffers<Reply>(command, [script, keys.length, ...keys, ...args]);
    if (this.knownTo.has(connection)) {
      try {
        return await send('evalsha', this.digest);
      } catch (error) {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        this.knownTo.delete(connection);
      }
    }
    const reply = await send('eval', this.source);
    this.knownTo.add(connection);
    return reply;
  }
}
