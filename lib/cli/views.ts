import { isUtf8 } from 'node:buffer';
import type { GroupStats, ListedEntry } from '../core/durable.js';
import type { ValueBuffer } from '../core/events.js';
import type { NodeReport } from './node-report.js';
import { table } from './table.js';

/** A list cuts errors short, and `show` gives them whole. */
const ERROR_WIDTH = 80;
const UNKNOWN = '?';
const NEVER = 'never';

export function nodeTable(nodes: NodeReport[]): string[] {
  return table(nodes, {
    PRIMARY: (node) => node.address,
    STATE: (node) => (node.problem ? 'down' : 'up'),
    SERVER: (node) => node.server ?? UNKNOWN,
    FLAGS: (node) => (node.flags === '' ? '(none)' : (node.flags ?? UNKNOWN)),
    EVICTION: (node) => node.policy ?? UNKNOWN,
    MAXMEMORY: ({ maxmemory }) => (maxmemory === undefined ? UNKNOWN : megabytes(maxmemory)),
    AOF: ({ hasAof }) => (hasAof === undefined ? UNKNOWN : hasAof ? 'on' : 'off'),
  });
}

type GroupReport = GroupStats & { group: string; workers: number; patterns: string[] };

export function groupTable(groups: GroupReport[]): string[] {
  if (groups.length === 0) {
    return ['No durable group is registered. Check the database, --prefix and --key-prefix.'];
  }
  return table(groups, {
    GROUP: (stats) => stats.group,
    PAUSED: (stats) => (stats.paused ? 'yes' : 'no'),
    WORKERS: (stats) => stats.workers,
    SCHEDULED: (stats) => Math.max(stats.scheduled - stats.retrying, 0),
    RETRYING: (stats) => stats.retrying,
    DUE: (stats) => stats.due,
    RUNNING: (stats) => stats.running,
    DEAD: (stats) => stats.dead,
    'OLDEST DUE': (stats) => (stats.due > 0 ? duration(stats.oldestDueMs) : undefined),
    PATTERNS: (stats) => stats.patterns.join(' '),
  });
}

export function entryTable(entries: ListedEntry[]): string[] {
  if (entries.length === 0) return ['No entries.'];
  return table(entries, {
    ID: (entry) => entry.id,
    KEY: (entry) => entry.key,
    STATE: (entry) => entry.state,
    EXPIRES: (entry) => moment(entry.expiresAt),
    'NEXT CALL': ({ nextAt }) => nextAt && fromNow(nextAt),
    ATTEMPTS: (entry) => entry.attempts,
    ERROR: ({ error }) => error && cutShort(error),
    ...('valueBuffer' in entries[0] && { VALUE: (entry) => valueText(entry.valueBuffer) }),
  });
}

export function entryDetails(entry: ListedEntry & { group: string }): string[] {
  const fields = {
    Group: entry.group,
    Key: entry.key,
    Id: entry.id,
    State: entry.state,
    Expires: when(entry.expiresAt),
    'Next call': entry.nextAt && when(entry.nextAt),
    Attempts: entry.attempts,
    Error: entry.error,
    ...('valueBuffer' in entry && { Value: valueText(entry.valueBuffer) }),
  };
  return Object.entries(fields).map(([name, text]) => `${name.padEnd(11)}${text ?? '-'}`);
}

/** JSON has no bytes, so the exact value comes in base64. */
export function entryJson({ valueBuffer, ...entry }: ListedEntry): object {
  return { ...entry, valueBase64: mapValue(valueBuffer, (bytes) => bytes.toString('base64')) };
}

export function counted(count: number): string {
  return `${count.toLocaleString('en')} ${count === 1 ? 'entry' : 'entries'}`;
}

export function when(date: Date): string {
  return isNever(date) ? NEVER : `${moment(date)} (${fromNow(date)})`;
}

function valueText(value: ValueBuffer): string | undefined {
  const text = mapValue(value, (bytes) =>
    isUtf8(bytes) ? bytes.toString() : `base64:${bytes.toString('base64')}`,
  );
  return Array.isArray(text) ? JSON.stringify(Object.fromEntries(text)) : text;
}

function mapValue(value: ValueBuffer, encode: (bytes: Buffer) => string) {
  return Array.isArray(value) ? value.map((pair) => pair.map(encode)) : value && encode(value);
}

function cutShort(text: string): string {
  return text.length > ERROR_WIDTH ? `${text.slice(0, ERROR_WIDTH - 3)}...` : text;
}

function megabytes(bytes: number): string {
  return bytes === 0 ? 'none' : `${Math.round(bytes / 2 ** 20).toLocaleString('en')} MB`;
}

/** A deadline can lie beyond the last date that JavaScript has. */
function isNever(date: Date): boolean {
  return Number.isNaN(date.getTime());
}

function moment(date: Date): string {
  return isNever(date) ? NEVER : date.toISOString().replace(/\.\d+Z$/, 'Z');
}

function fromNow(date: Date): string {
  if (isNever(date)) return NEVER;
  const ms = date.getTime() - Date.now();
  return ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`;
}

const UNITS = { d: 86_400_000, h: 3_600_000, min: 60_000 };

function duration(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => ms >= 2 * size) ?? ['s', 1000];
  return `${Math.round(ms / size)} ${unit}`;
}
