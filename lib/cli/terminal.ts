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

/** All that the command prints goes through here, and so is escaped. It replaces a line of progress. */
export function print(streams: Streams, to: keyof Streams, lines: string[]): void {
  if (streams.stderr.isTTY) streams.stderr.write(CLEAR_LINE);
  streams[to].write(`${lines.map(printable).join('\n')}\n`);
}

/** Shown only on a terminal. */
export function printProgress({ stderr }: Streams, count: number): void {
  if (stderr.isTTY) stderr.write(`${CLEAR_LINE}${count.toLocaleString('en')} so far...`);
}
