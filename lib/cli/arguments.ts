import { parseArgs } from 'node:util';
import { KeyspaceError, messageOf, show } from '../core/errors.js';
import { MAX_DELAY_MS } from '../core/handler-errors.js';

const STRING = { type: 'string' } as const;
const FLAG = { type: 'boolean' } as const;

const COMMON = {
  url: STRING,
  sentinel: STRING,
  'tls-ca': STRING,
  'tls-cert': STRING,
  'tls-key': STRING,
  prefix: STRING,
  'key-prefix': STRING,
  json: FLAG,
  help: { ...FLAG, short: 'h' },
};
const OPTIONS = {
  ...COMMON,
  key: STRING,
  state: STRING,
  limit: STRING,
  cursor: STRING,
  values: FLAG,
  yes: FLAG,
};

const URL_START = /^(redis|valkey)s?:\/\//i;

const UNITS = { ms: 1, s: 1000, min: 60_000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|s|min|m|h|d)/g;

export type Options = ReturnType<typeof split>['values'];

/** What a command takes. */
export interface Usage {
  /** As the help names them. One in brackets may be left out. */
  operands: string[];
  /** Beside those that all commands take. */
  options?: (keyof Options)[];
}

/** Gives nothing if help is asked for. */
export function parseCommandLine<Command extends Usage>(
  args: string[],
  commands: Record<string, Command>,
) {
  const { values: options, positionals } = split(args);
  const [name, ...operands] = positionals;
  if (options.help || name === 'help') return undefined;
  // Errors quote what they received, and a URL may hold a password.
  const { url: _, ...others } = options;
  if ([...positionals, ...Object.values(others)].some((word) => URL_START.test(String(word)))) {
    throw wrongUse('A URL belongs after --url, or in REDIS_URL');
  }

  if (!Object.hasOwn(commands, name)) {
    const fault = name === undefined ? 'No command is given' : `There is no command ${show(name)}`;
    throw wrongUse(`${fault}. Name one of ${Object.keys(commands).join(', ')}`);
  }
  const command = commands[name];
  const required = command.operands.filter((operand) => !operand.startsWith('['));
  if (operands.length < required.length || operands.length > command.operands.length) {
    const expected = command.operands.join(' ') || 'no arguments';
    throw wrongUse(`${name} takes ${expected}; received ${operands.length} arguments`);
  }
  const stray = (Object.keys(options) as (keyof Options)[]).find(
    (option) => !(option in COMMON || command.options?.includes(option)),
  );
  if (stray) throw wrongUse(`${name} does not take --${stray}`);
  return { command, operands, options };
}

/** Gives milliseconds. A bare number is refused, since people differ on its unit. */
export function parseDuration(text: string): number {
  let ms = 0;
  for (const [, count, unit] of text.matchAll(DURATION_PART)) {
    ms += Math.round(Number(count) * UNITS[unit as keyof typeof UNITS]);
  }
  if (text.replace(DURATION_PART, '') === '' && ms > 0 && ms <= MAX_DELAY_MS) return ms;
  const rule = 'a time above 0 with its unit, such as 500ms, 30s, 30m, 1h30m or 1d';
  throw wrongUse(`DURATION must be ${rule}; received ${show(text)}`);
}

function split(args: string[]) {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // An unknown option is quoted whole, and may have a URL joined to it, as in `--url:redis://`.
    const [fault] = messageOf(error).split(/\.\s|\n/);
    throw wrongUse(fault.replace(/('--?[\w-]*)[^']*:\/\/.*/, "$1'"));
  }
}

function wrongUse(problem: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', `${problem}. See --help`);
}
