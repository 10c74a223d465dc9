import { createHash } from 'node:crypto';
import { isReply } from '../core/errors.js';
import type { Argument } from './command.js';
import type { Connection } from './connection.js';

/** A Lua script, sent whole once per connection and by its digest from then on. */
export class Script<Reply> {
  private readonly digest: string;
  private readonly sentTo = new WeakSet<Connection>();

  constructor(private readonly source: string) {
    this.digest = createHash('sha1').update(source).digest('hex');
  }

  /** Strings in the reply are Buffers. `sent` is called each time that the script is sent. */
  run(
    connection: Connection,
    keys: Argument[],
    args: Argument[],
    sent?: () => void,
  ): Promise<Reply> {
    const send = (command: string, script: string) => {
      const reply = connection.sendForBuffers<Reply>(
        command,
        ([script, keys.length] as Argument[]).concat(keys, args),
      );
      sent?.();
      return reply;
    };
    if (!this.sentTo.has(connection)) {
      this.sentTo.add(connection);
      return send('eval', this.source);
    }
    return send('evalsha', this.digest).catch((error: unknown) => {
      if (!isReply(error, 'NOSCRIPT')) throw error;
      return send('eval', this.source);
    });
  }
}
