interface Stream {
  isTTY?: boolean;
  write(text: string): unknown;
}

export interface Streams {
  stdout: Stream;
  stderr: Stream;
}

/** Control characters, line separators, and the invisible ones that reorder or hide text. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const CLEAR_LINE = '\r\x1b[K';

/** Keys and errors are data, which must not steer the terminal. The escapes are those of JSON. */
export function printable(text: string): string {
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(
    UNPRINTABLE,
    (found) => SHORT_ESCAPES[found] ?? found.split('').map(escape).join(''),
  );
}

/** All that the command prints goes through here, and so is escaped. */
export class Terminal {
  private showsProgress = false;

  constructor(private readonly streams: Streams) {}

  print(lines: string[]): void {
    this.write(this.streams.stdout, lines);
  }

  printJson(value: unknown): void {
    this.print(JSON.stringify(value, null, 2).split('\n'));
  }

  warn(message: string): void {
    this.write(this.streams.stderr, [message]);
  }

  /** Shown only on a terminal, in one line that the next output replaces. */
  progress(count: number): void {
    const { stderr } = this.streams;
    if (!stderr.isTTY) return;
    stderr.write(`${CLEAR_LINE}${count.toLocaleString('en')} so far...`);
    this.showsProgress = true;
  }

  private write(stream: Stream, lines: string[]): void {
    if (this.showsProgress) this.streams.stderr.write(CLEAR_LINE);
    this.showsProgress = false;
    stream.write(`${lines.map(printable).join('\n')}\n`);
  }
}
