import type { Bytes } from '../../core/bytes.js';
import type { Connection } from '../../redis/connection.js';

export const DELETIONS = new Set(['del', 'rename_from', 'move_from']);

/** What a hint takes in memory, without its key. */
export const HINT_BYTES = 200;

/** What the events of one key say. */
export interface News {
  /** The latest event, and the connection that brought it. */
  type: string | undefined;
  source: Connection | undefined;
  /** If an `expired` awaits its reading: a server time before which it cannot have happened. */
  expiredSince: number | undefined;
  /** Whether the value may have changed. */
  isStale: boolean;
}

/** Why a key has to be read again. */
export interface Hint extends News {
  key: Bytes;
  /** Whether the value is read even while the key rests. */
  isUrgent: boolean;
  isQueued: boolean;
  /** How many readings and retries are under way for it. */
  holders: number;
}

export function createHint(key: Bytes): Hint {
  return {
    key,
    type: undefined,
    source: undefined,
    expiredSince: undefined,
    isStale: false,
    isUrgent: false,
    isQueued: false,
    holders: 0,
  };
}

export function addNews(news: News, later: News): News {
  news.type = later.type;
  news.source = later.source;
  news.expiredSince = earliest(news.expiredSince, later.expiredSince);
  news.isStale ||= later.isStale;
  return news;
}

export function earliest(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}
