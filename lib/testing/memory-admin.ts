import { type Bytes, toBytes } from '../core/bytes.js';
import type { DeadLetter, DeadLetterPage, GroupAdmin, GroupStats } from '../core/durable.js';
import { KeyspaceError, show } from '../core/errors.js';
import { groupInUse, noSuchGroup } from '../core/group-errors.js';
import type { MemoryGroup } from './memory-group.js';

const CURSOR = 'after:';

/** `DurableGroups` over groups in memory. */
export class MemoryAdmin implements GroupAdmin {
  constructor(
    private readonly groups: Map<string, MemoryGroup>,
    private readonly keys: ReadonlyMap<Bytes, unknown>,
  ) {}

  async list(): Promise<string[]> {
    return [...this.groups.keys()].sort();
  }

  async stats(name: string): Promise<GroupStats> {
    const group = this.find(name);
    const waiting = [...this.keys.keys()].filter((key) => group.matches(key));
    return { scheduled: waiting.length + group.retrying, ...group.counts() };
  }

  async deadLetters(name: string, limit: number, cursor = CURSOR): Promise<DeadLetterPage> {
    if (!cursor.startsWith(CURSOR)) {
      const message = `cursor must come from the previous page; received ${show(cursor)}`;
      throw new KeyspaceError('INVALID_INPUT', message);
    }
    const rest = [...this.find(name).dead.values()]
      .filter(({ id }) => CURSOR + id > cursor)
      .sort((a, b) => (a.id < b.id ? -1 : 1));
    const items = rest.slice(0, limit);
    return rest.length > limit ? { items, cursor: CURSOR + items[limit - 1].id } : { items };
  }

  async replay(name: string, id?: string): Promise<number> {
    const letters = this.take(name, id);
    for (const { keyBuffer, expiredAt, value, id } of letters) {
      this.find(name).deliver(toBytes(keyBuffer), expiredAt.getTime(), value, id);
    }
    return letters.length;
  }

  async discard(name: string, id?: string): Promise<number> {
    return this.take(name, id).length;
  }

  async remove(name: string): Promise<boolean> {
    if (this.groups.get(name)?.hasWorker) throw groupInUse(name);
    return this.groups.delete(name);
  }

  private find(name: string): MemoryGroup {
    const group = this.groups.get(name);
    if (!group) throw noSuchGroup(name, [...this.groups.keys()].sort());
    return group;
  }

  private take(name: string, id?: string): DeadLetter[] {
    const { dead } = this.find(name);
    const letters = [...dead.values()].filter((letter) => id === undefined || letter.id === id);
    for (const letter of letters) dead.delete(letter.id);
    return letters;
  }
}
