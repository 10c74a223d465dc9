import type { Message } from '../../core/messages.js';
import { Filter } from './filter.js';
import type { Mark, Marks } from './marks.js';
import { type LeaderRecord, noteId } from './notes.js';

interface Leader {
  record: LeaderRecord;
  filter: Filter;
  /** The index of the note with which it joined; -1 if that was before all that is remembered. */
  joinedAt: number;
  heardAt: number;
}

/**
 * The members that handle a group's events, by rank. There is one for each filter in use, so
 * several only during a deploy. An event belongs to the first that has heard it and takes it.
 */
export class Leaders {
  /** The id of the note that made this list. */
  epoch: string | undefined;
  /** False until a leader has answered, or it is clear that there is none. */
  isKnown = false;
  private list: Leader[] = [];

  constructor(
    private readonly filter: Filter,
    private readonly marks: Marks,
  ) {}

  get records(): LeaderRecord[] {
    return this.list.map(({ record }) => record);
  }

  /** The first of those that have this member's filter. */
  get inCharge(): LeaderRecord | undefined {
    return this.list.find(({ filter }) => filter === this.filter)?.record;
  }

  has(id: string): boolean {
    return this.list.some(({ record }) => record.id === id);
  }

  without(id: string): LeaderRecord[] {
    return this.records.filter((record) => record.id !== id);
  }

  replace(records: readonly LeaderRecord[], epoch: string | undefined): void {
    this.epoch = epoch;
    this.isKnown = true;
    this.list = records.map((record) => ({
      record,
      filter: record.filter === this.filter.text ? this.filter : Filter.parse(record.filter),
      joinedAt: this.marks.get(noteId(record.id, 0))?.index ?? -1,
      heardAt: performance.now(),
    }));
  }

  ownerOf(message: Message, mark: Mark): string | undefined {
    for (const { record, filter, joinedAt } of this.list) {
      if (joinedAt > mark.index) continue;
      if (filter === this.filter || filter.takes(message)) return record.id;
    }
    return undefined;
  }

  heard(id: string): void {
    for (const leader of this.list) if (leader.record.id === id) leader.heardAt = performance.now();
  }

  /** The id of a leader other than `self` that has said nothing for that long. */
  silentFor(ms: number, self: string): string | undefined {
    const since = performance.now() - ms;
    return this.list.find(({ record, heardAt }) => record.id !== self && heardAt < since)?.record
      .id;
  }
}
