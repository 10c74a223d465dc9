import { Command } from 'ioredis';

export type Argument = string | number | Buffer;

/** What stands between two arguments, by the second one's length. Most are short. */
const HEADS = Array.from({ length: 128 }, (_, length) => `\r\n$${length}\r\n`);

const headOf = (length: number) => HEADS[length] ?? `\r\n$${length}\r\n`;
const countCharacters = (text: string) => text.length;
const countBytes = (text: string | Buffer) => Buffer.byteLength(text);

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
    if (this.flatArgs.every((argument) => typeof argument !== 'object')) {
      // Most commands are ASCII throughout, which one count of the bytes proves.
      const ascii = this.encode(countCharacters);
      if (countBytes(ascii) === ascii.length) return ascii;
    }
    return this.encode(countBytes);
  }

  private encode(count: (text: string) => number): string | Buffer {
    const { name, flatArgs } = this;
    const chunks: Buffer[] = [];
    let text = `*${flatArgs.length + 1}${headOf(name.length)}${name}`;
    for (const argument of flatArgs) {
      if (typeof argument === 'object') {
        chunks.push(Buffer.from(text + headOf(argument.length)), argument);
        text = '';
      } else {
        const string = String(argument);
        text += headOf(count(string)) + string;
      }
    }
    text += '\r\n';
    return chunks.length > 0 ? Buffer.concat([...chunks, Buffer.from(text)]) : text;
  }
}
