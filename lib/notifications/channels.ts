import type { Bytes } from '../core/bytes.js';
import { DEADLINE_EVENTS, REMOVALS } from '../core/event-types.js';
import { type Interest, isOpenEnded, typesOf } from '../core/interest.js';
import type { ChannelKind } from './flags.js';
import { disjointPrefixes, escapeGlob } from './globs.js';
import { markGlob } from './marks.js';

/** Where a subscriber that has written the flags tells the others, whatever their app. */
export const CONTROL_CHANNEL = '__keyspace-notifications__';
export const FLUSH_CHANNEL = '__redis__:invalidate';

/** The flags of the channels that name a hash's fields, the most selective first. */
export const FIELD_FLAGS = ['T', 'V', 'S'] as const;
type FieldFlag = (typeof FIELD_FLAGS)[number];

export interface Channels {
  command: 'subscribe' | 'psubscribe';
  names: Bytes[];
}

export const keyChannel = (db: number, key: Bytes) => `__keyspace@${db}__:${key}`;
export const eventChannel = (db: number, type: string) => `__keyevent@${db}__:${type}`;

/** The channels that carry what the interests want. */
export class ChannelPlan {
  readonly dbs: number[];
  readonly wantsFields: boolean;

  constructor(
    readonly interests: readonly Interest[],
    private readonly keyPrefix: Bytes,
    /** Set if groups watch: how the module's own keys begin, and the database that has them. */
    private readonly marks?: { ownPrefix: Bytes; db: number },
  ) {
    this.dbs = [...new Set(interests.flatMap(({ dbs }) => dbs))];
    this.wantsFields = interests.some(({ named }) => named.includes('hexpired'));
  }

  /** `K` lets Redis filter by key. Where every key is wanted, `E` at least filters by event. */
  get kinds(): ChannelKind[] {
    const wantsEveryKey = this.dbs.every((db) => this.prefixes(db)[0] === '');
    return wantsEveryKey && !this.interests.some(isOpenEnded) ? ['E', 'K'] : ['K', 'E'];
  }

  /** Ways to hear through one kind, the best first. An ACL may allow only the later ones. */
  choices(kind: ChannelKind): Channels[] {
    if (kind === 'K') {
      return [
        this.each('psubscribe', (db) => this.globs(db).map((glob) => keyChannel(db, glob))),
        this.each('psubscribe', (db) => [keyChannel(db, '*')]),
      ];
    }
    const byName = this.each('subscribe', (db) => this.types(db).map((t) => eventChannel(db, t)));
    if (!this.interests.some(isOpenEnded)) return [byName];
    return [this.each('psubscribe', (db) => [eventChannel(db, '*')]), byName];
  }

  /** The further `E` channels that tell of deadlines. Without them, scans have to repeat. */
  deadlineChannels(): Channels {
    return this.each('subscribe', (db) =>
      this.of(db).some(({ onTime }) => onTime)
        ? [...DEADLINE_EVENTS, ...REMOVALS].map((type) => eventChannel(db, type))
        : [],
    );
  }

  /** The further `K` channels of the ledger's marks. Without them, its own writes are read again. */
  markChannels(): Channels {
    const { ownPrefix = '', db: own } = this.marks ?? {};
    const isHeard = (db: number) =>
      this.prefixes(db).some((prefix) => ownPrefix.startsWith(prefix));
    return this.each('psubscribe', (db) =>
      db === own && !isHeard(db) ? [keyChannel(db, markGlob(ownPrefix))] : [],
    );
  }

  fieldChannels(flag: FieldFlag): Channels {
    if (flag === 'T') return this.each('subscribe', (db) => [`__subkeyevent@${db}__:hexpired`]);
    const start = (db: number) =>
      flag === 'S' ? `__subkeyspace@${db}__:` : `__subkeyspaceevent@${db}__:hexpired|`;
    return this.each('psubscribe', (db) => this.globs(db).map((glob) => start(db) + glob));
  }

  private each(command: Channels['command'], names: (db: number) => Bytes[]): Channels {
    return { command, names: this.dbs.flatMap(names) };
  }

  private of(db: number): Interest[] {
    return this.interests.filter(({ dbs }) => dbs.includes(db));
  }

  private prefixes(db: number): Bytes[] {
    const patterns = this.of(db).flatMap(({ patterns }) => patterns);
    return disjointPrefixes(patterns.map(({ prefix }) => prefix)).map((p) => this.keyPrefix + p);
  }

  private globs(db: number): Bytes[] {
    return this.prefixes(db).map((prefix) => `${escapeGlob(prefix)}*`);
  }

  private types(db: number): string[] {
    return [...new Set(this.of(db).flatMap(typesOf))];
  }
}
