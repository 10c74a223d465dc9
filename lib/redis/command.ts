import { Command } from 'ioredis';

export type Argument = string | number | Buffer;

/**
 * A command whose arguments go to the socket as they are. ioredis would first flatten and convert
 * them, which takes longer than all the rest of a short script's way through the client.
 */
export class FlatCommand extends Command {
  constructor(
    name: string,
    private readonly flatArgs: Argument[],
  ) {
    super(name);
  }

  override toWritable(): string | Buffer {
    const { name, flatArgs } = this;
    const chunks: Buffer[] = [];
    let text = `*${flatArgs.length + 1}\r\n$${name.length}\r\n${name}\r\n`;
    for (const argument of flatArgs) {
      if (typeof argument === 'object') {
        chunks.push(Buffer.from(`${text}$${argument.length}\r\n`), argument);
        text = '\r\n';
      } else {
        const string = String(argument);
        text += `$${Buffer.byteLength(string)}\r\n${string}\r\n`;
      }
    }
    return chunks.length > 0 ? Buffer.concat([...chunks, Buffer.from(text)]) : text;
  }
}
