import * as v from 'valibot';
import { toBuffer, toText } from '../../core/bytes.js';
import type {
  DeadLetter,
  DeadLetterPage,
  EntryQuery,
  GroupStats,
  ListedEntry,
} from '../../core/durable.js';
import { parse, text } from '../../core/validation.js';
import { badCursor, noSuchGroup } from '../group-errors.js';
import { type ListedWork, POSTPONED, type Selection, type Store } from '../store.js';
import { textOfValue } from '../values.js';

export const STATES_FOR = {
  retry: ['retrying'],
  replay: ['dead'],
  discard: ['due', 'retrying', 'dead'],
} as const;
export type Verb = keyof typeof STATES_FOR;

/** An id that is well formed may be of an entry that has just been dealt with, and is no error. */
const entryId = v.optional(text(/^[\da-z]{21}$/, "an entry's id, which has 21 letters and digits"));

/** Looks into and steers groups, whichever app they belong to. */
export class Admin {
  constructor(private readonly store: Store) {}

  async list(): Promise<string[]> {
    return (await this.store.groups()).sort();
  }

  async stats(group: string): Promise<GroupStats> {
    return this.store.stats(await this.known(group));
  }

  async entries(group: string, query: EntryQuery) {
    const page = await this.page(group, query);
    return { ...page, items: page.items.map((item) => toEntry(item, query.withValues)) };
  }

  async deadLetters(group: string, limit: number, cursor?: string): Promise<DeadLetterPage> {
    const query = { state: 'dead', limit, cursor, withValues: true } as const;
    const page = await this.page(group, query);
    return { ...page, items: page.items.map(toDeadLetter) };
  }

  async steer(group: string, verb: Verb, which: Omit<Selection, 'states'>): Promise<number> {
    const id = parse(entryId, which.id, 'DurableGroups', 'the id');
    const action = verb === 'discard' ? verb : 'run';
    // An entry that is not dead may yet succeed, so only one that is named is discarded.
    const states = STATES_FOR[verb === 'discard' && id === undefined ? 'replay' : verb];
    return this.store.steer(await this.known(group), action, { ...which, states });
  }

  async setPaused(group: string, isPaused: boolean): Promise<void> {
    await this.store.setPaused(await this.known(group), isPaused);
  }

  remove(group: string): Promise<boolean> {
    return this.store.remove(group);
  }

  /** A cursor names its kind of query, since under another it would skip or repeat entries. */
  private async page(group: string, query: EntryQuery) {
    const { state = 'all', key, cursor } = query;
    const kind = `${state}${key === undefined ? '' : '-key'}.`;
    if (cursor !== undefined && !cursor.startsWith(kind)) throw badCursor(cursor);
    const place = cursor?.slice(kind.length);
    const page = await this.store.list(await this.known(group), { ...query, cursor: place });
    return page.cursor === undefined ? page : { ...page, cursor: kind + page.cursor };
  }

  private async known(group: string): Promise<string> {
    const groups = await this.list();
    if (!groups.includes(group)) throw noSuchGroup(group, groups);
    return group;
  }
}

function toEntry(item: ListedWork, withValue = false): ListedEntry {
  const { id, state, nextAt, value } = item;
  return {
    id,
    key: toText(item.key),
    state,
    expiresAt: new Date(item.deadline),
    nextAt: nextAt === undefined ? undefined : new Date(nextAt),
    attempts: item.attempts + Number(state === 'running'),
    error: (item.error !== POSTPONED && item.error) || undefined,
    ...(withValue && { value: textOfValue(value), valueBuffer: value }),
  };
}

function toDeadLetter({ id, key, deadline, value, attempts, error }: ListedWork): DeadLetter {
  return {
    id,
    key: toText(key),
    keyBuffer: toBuffer(key),
    expiredAt: new Date(deadline),
    value: textOfValue(value),
    valueBuffer: value,
    attempts,
    error,
  };
}
