import { KeyspaceError, show } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import { type ServerVersion, versionNeeded } from '../redis/server-version.js';
import { classesNeeded, common, union } from './flags.js';

export const SETTING = 'notify-keyspace-events';

const MAX_NAMED_HANDLERS = 5;
const WITHOUT_NOTIFICATIONS =
  'On a server without notifications, use a durable group with watch: false';

export interface Shortfall {
  interests: readonly Interest[];
  server: ServerVersion | undefined;
  /** The letters that are missing, `K` or `E` among them if no channel can be used. */
  missing: string;
}

export function flagsMissing(shortfall: Shortfall, value: string, hidden: string): KeyspaceError {
  const fix = `CONFIG SET ${SETTING} ${union(value, hidden, shortfall.missing)}`;
  return misconfigured(
    `${SETTING} is ${show(value)}, but ${whoLacks(shortfall)}. ` +
      `Run "${fix}" and put that into the server's configuration, or pass configure: 'merge'`,
  );
}

export function writeRefused(shortfall: Shortfall, value: string, wanted: string, reply: string) {
  return misconfigured(
    `${SETTING} is ${show(value)}, but ${whoLacks(shortfall)}, and ` +
      `"CONFIG SET ${SETTING} ${wanted}" was refused (${reply}). ${howToTurnOn(wanted)}`,
  );
}

export function writeUndone(value: string | undefined): KeyspaceError {
  return misconfigured(
    `${SETTING} is ${show(value)} again after each write. ` +
      "Stop what resets it, or set it in the server's configuration",
  );
}

export function probeSilent(shortfall: Shortfall, wanted: string): KeyspaceError {
  return misconfigured(
    `CONFIG is refused, and a test key sent no notification of the right class: ` +
      `${whoLacks(shortfall)}. ${howToTurnOn(wanted)}`,
  );
}

export function evictionsUnheard(): KeyspaceError {
  return misconfigured(`it has evicted keys, and sent no \`evicted\` event. ${howToTurnOn('e')}`);
}

export function channelsRefused(refusal: string): KeyspaceError {
  return misconfigured(
    `subscribing was refused (${refusal}). Grant this user the command and the channel. ` +
      WITHOUT_NOTIFICATIONS,
  );
}

export function checkEventsExist(interests: readonly Interest[], server: ServerVersion): void {
  for (const { handler, named } of interests) {
    for (const type of named) {
      const needed = versionNeeded(server, type);
      if (!needed) continue;
      throw misconfigured(
        `${handler} listens for ${show(type)}, which ${server.product} ${server.version} ` +
          `cannot send. It needs ${needed}, or later`,
      );
    }
  }
}

function whoLacks({ interests, server, missing }: Shortfall): string {
  const lacks = new Map<string, string>();
  for (const interest of interests) {
    const letters = common(missing, `KE${classesNeeded([interest], server)}`);
    if (letters) lacks.set(interest.handler, union(lacks.get(interest.handler) ?? '', letters));
  }
  const named = [...lacks].map(([handler, letters]) => `${handler} lacks ${show(letters)}`);
  const others = named.splice(MAX_NAMED_HANDLERS).length;
  return named.join(', ') + (others > 0 ? `, and ${others} more lack some` : '');
}

function howToTurnOn(wanted: string): string {
  return (
    `Have ${SETTING} include ${wanted}. ` +
    'ElastiCache: in a custom parameter group. ' +
    'Azure: under Advanced settings (Standard and Premium). ' +
    "Memorystore: in the instance's Redis configuration, through gcloud or Terraform. " +
    `Heroku: heroku redis:keyspace-notifications -c '${wanted}'. ` +
    WITHOUT_NOTIFICATIONS
  );
}

function misconfigured(message: string): KeyspaceError {
  return new KeyspaceError('MISCONFIGURED', message);
}
