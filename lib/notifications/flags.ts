import { classOf } from '../core/event-types.js';
import type { Interest } from '../core/interest.js';
import { knowsFlag, type ServerVersion } from '../redis/server-version.js';

/** The family of channels: `K` is named by key, `E` by event. */
export type ChannelKind = 'K' | 'E';

export const FLAG_LETTERS = 'KEAg$lshzxetdmnocaSTIV';

/** What `CONFIG GET` leaves out of a value that has `A`. */
export const HIDDEN_BY_A = 'noc';

type Server = ServerVersion | undefined;

export function union(...values: string[]): string {
  return [...new Set(values.join(''))].join('');
}

export function without(value: string, letters: string): string {
  return Array.from(value)
    .filter((letter) => !letters.includes(letter))
    .join('');
}

export function common(value: string, letters: string): string {
  return without(value, without(value, letters));
}

export function knownTo(server: Server, letters: string): string {
  return Array.from(letters)
    .filter((letter) => knowsFlag(server, letter))
    .join('');
}

/** The value with `A` spelled out as that server understands it. */
export function expand(value: string, server: Server): string {
  return union(value.replaceAll('A', () => knownTo(server, 'g$lshzxetda')));
}

export function classesNeeded(interests: readonly Interest[], server: Server): string {
  // Valkey files a field's time-out under `x`, and a deadline given in the past under `h`.
  const classesOf = (type: string) =>
    type === 'hexpired' && server?.product === 'Valkey' ? 'hx' : classOf(type);
  const letters = interests.flatMap(({ named, classes }) => [...named.map(classesOf), classes]);
  return expand(letters.join(''), server);
}
