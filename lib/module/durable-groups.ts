import { Inject, Injectable } from '@nestjs/common';
import * as v from 'valibot';
import type { DeadLetterPage, GroupAdmin, GroupStats } from '../core/durable.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';
import { groupName, optionsObject, parse, wholeNumber } from '../core/validation.js';

/** Which page of dead letters to read. */
export interface PageOptions {
  /**
   * The previous page's `cursor`.
   * @default the first page
   */
  cursor?: string;
  /**
   * Dead letters per page, up to 1,000.
   * @default 100
   */
  limit?: number;
}

const pageSchema = optionsObject({
  cursor: v.optional(v.string("the previous page's cursor")),
  limit: v.optional(wholeNumber(1, 1000), 100),
});
const idSchema = v.optional(v.string("a dead letter's id"));

/** Looks into and tidies the durable groups in Redis, this app's or another's. */
@Injectable()
export class DurableGroups {
  /** @internal */
  constructor(@Inject(ConnectionLifecycle) private readonly connection: ConnectionLifecycle) {}

  /** The names of the registered groups. */
  async list(): Promise<string[]> {
    return this.connection.engine.groups.list();
  }

  /** Counts a group's expiries by stage. */
  async stats(group: string): Promise<GroupStats> {
    return this.adminFor('stats', group).stats(group);
  }

  /** Reads a page of a group's dead letters. */
  async deadLetters(group: string, page: PageOptions = {}): Promise<DeadLetterPage> {
    const { limit, cursor } = parse(pageSchema, page, 'DurableGroups.deadLetters()', 'the page');
    return this.adminFor('deadLetters', group).deadLetters(group, limit, cursor);
  }

  /** Queues one dead letter again, or all, with the same `id` and fresh attempts. Gives the count. */
  async replay(group: string, id?: string): Promise<number> {
    return this.adminFor('replay', group, id).replay(group, id);
  }

  /** Deletes one dead letter, or all. Gives the count. */
  async discard(group: string, id?: string): Promise<number> {
    return this.adminFor('discard', group, id).discard(group, id);
  }

  /**
   * Deletes a group with all that it has scheduled; the keys themselves stay. False if there was
   * no such group. Rejects while the group has a worker.
   */
  async remove(group: string): Promise<boolean> {
    return this.adminFor('remove', group).remove(group);
  }

  private adminFor(method: string, group: unknown, id?: unknown): GroupAdmin {
    parse(groupName, group, `DurableGroups.${method}()`, 'the group');
    parse(idSchema, id, `DurableGroups.${method}()`, 'the id');
    return this.connection.engine.groups;
  }
}
