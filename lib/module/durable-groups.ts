import { Inject, Injectable } from '@nestjs/common';
import * as v from 'valibot';
import { toBytes } from '../core/bytes.js';
import {
  type DeadLetterPage,
  type EntryPage,
  entryState,
  type EntryState,
  type GroupStats,
  pageSize,
} from '../core/durable.js';
import { groupName, optionsObject, parse } from '../core/validation.js';
import type { Admin } from '../durable/groups/admin.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';

export interface PageOptions {
  /**
   * The previous page's `cursor`.
   * @default the first page
   */
  cursor?: string;
  /**
   * Items per page, up to 1,000.
   * @default 100
   */
  limit?: number;
}

export interface EntryOptions extends PageOptions {
  /**
   * Only entries in this state.
   * @default all
   */
  state?: EntryState;
  /**
   * Only the entries of this key. The look-up does not walk the ledger.
   * @default all
   */
  key?: string | Buffer;
}

const page = {
  cursor: v.optional(v.string("the previous page's cursor")),
  limit: v.optional(pageSize, 100),
};
const pageSchema = optionsObject(page);
const isKey = (input: unknown) => typeof input === 'string' || Buffer.isBuffer(input);
const entriesSchema = optionsObject({
  state: entryState,
  key: v.optional(v.custom<string | Buffer>(isKey, 'a string or a Buffer')),
  ...page,
});

/** Looks into and steers the durable groups in Redis, this app's or another's. */
@Injectable()
export class DurableGroups {
  /** @internal */
  constructor(@Inject(ConnectionLifecycle) private readonly connection: ConnectionLifecycle) {}

  /** The names of the registered groups. */
  async list(): Promise<string[]> {
    return this.connection.engine.groups.list();
  }

  /** Counts a group's entries by stage. */
  async stats(group: string): Promise<GroupStats> {
    return this.adminFor('stats', group).stats(group);
  }

  /** Reads a page of a group's entries: running ones, then waiting ones soonest first, then dead ones. */
  async entries(group: string, options: EntryOptions = {}): Promise<EntryPage> {
    const subject = 'DurableGroups.entries()';
    const { key, ...query } = parse(entriesSchema, options, subject, 'the options');
    const bytes = key === undefined ? undefined : toBytes(key);
    return this.adminFor('entries', group).entries(group, { ...query, key: bytes });
  }

  /** Reads a page of a group's dead letters, with their values. */
  async deadLetters(group: string, page: PageOptions = {}): Promise<DeadLetterPage> {
    const { limit, cursor } = parse(pageSchema, page, 'DurableGroups.deadLetters()', 'the page');
    return this.adminFor('deadLetters', group).deadLetters(group, limit, cursor);
  }

  /** Runs one waiting retry, or all, now. Gives the count. */
  async retry(group: string, id?: string): Promise<number> {
    return this.adminFor('retry', group).steer(group, 'retry', { id });
  }

  /** Queues one dead letter again, or all, with the same `id` and fresh attempts. Gives the count. */
  async replay(group: string, id?: string): Promise<number> {
    return this.adminFor('replay', group).steer(group, 'replay', { id });
  }

  /** Deletes one due, retrying or dead entry or, without an id, all dead letters. Gives the count. */
  async discard(group: string, id?: string): Promise<number> {
    return this.adminFor('discard', group).steer(group, 'discard', { id });
  }

  /**
   * Holds the group on all instances, and across restarts, until `resume()`. Its work gathers, and
   * spends no attempt. Once this resolves no call starts; those that are running go on.
   */
  async pause(group: string): Promise<void> {
    return this.adminFor('pause', group).setPaused(group, true);
  }

  /** Lets a paused group work again. */
  async resume(group: string): Promise<void> {
    return this.adminFor('resume', group).setPaused(group, false);
  }

  /**
   * Deletes a group with all that it has scheduled; the keys themselves stay. False if there was
   * no such group. Rejects while the group has a worker.
   */
  async remove(group: string): Promise<boolean> {
    return this.adminFor('remove', group).remove(group);
  }

  private adminFor(method: string, group: unknown): Admin {
    parse(groupName, group, `DurableGroups.${method}()`, 'the group');
    return this.connection.engine.groups;
  }
}
