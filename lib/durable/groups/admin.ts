import { toBuffer, toText } from '../../core/bytes.js';
import type {
  DeadLetter,
  DeadLetterPage,
  EntryQuery,
  GroupStats,
  ListedEntry,
  OnProgress,
} from '../../core/durable.js';
import { show } from '../../core/errors.js';
import { invalid } from '../../core/validation.js';
import { badCursor, noSuchGroup } from '../group-errors.js';
import { type ListedWork, POSTPONED, type Store } from '../store.js';
import { textOfValue } from '../values.js';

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

  async retry(group: string, id?: string, progress?: OnProgress): Promise<number> {
    return this.store.steer(await this.known(group), 'run', {
      states: ['retrying'],
      id: checked(id),
      progress,
    });
  }

  async replay(group: string, id?: string, progress?: OnProgress): Promise<number> {
    return this.store.steer(await this.known(group), 'run', {
      states: ['dead'],
      id: checked(id),
      progress,
    });
  }

  /** Retries may yet succeed, so only one that is named is discarded. */
  async discard(group: string, id?: string, progress?: OnProgress): Promise<number> {
    const states = id === undefined ? (['dead'] as const) : (['dead', 'retrying'] as const);
    return this.store.steer(await this.known(group), 'discard', {
      states,
      id: checked(id),
      progress,
    });
  }

  async pause(group: string): Promise<void> {
    await this.store.setPaused(await this.known(group), true);
  }

  async resume(group: string): Promise<void> {
    await this.store.setPaused(await this.known(group), false);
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

/** An id that is well formed may be of an entry that has just been dealt with, and is no error. */
function checked(id: string | undefined): string | undefined {
  if (id === undefined || /^[\da-z]{21}$/.test(id)) return id;
  const rule = "must be an entry's id, which has 21 letters and digits";
  throw invalid('DurableGroups', `the id ${rule}; received ${show(id)}`);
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
