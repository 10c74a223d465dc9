import { isJoining } from './notes.js';

/** A note's place in the stream of notes and events. Indexes are this member's own. */
export interface Mark {
  id: string;
  index: number;
}

/** Enough for any note that is on its way to refer to one that is still known. */
const MIN_KEPT = 256;
/** About an hour's. A call that never ends would otherwise have all of them kept. */
const MAX_KEPT = 15_000;

/** The notes that a member has heard, from its own first one on. */
export class Marks {
  last: Mark | undefined;
  private readonly byId = new Map<string, Mark>();
  private lastProposal = -1;

  get(id: string): Mark | undefined {
    return this.byId.get(id);
  }

  add(id: string, isProposal: boolean): Mark {
    const mark = (this.last = { id, index: (this.last?.index ?? -1) + 1 });
    this.byId.set(id, mark);
    if (isProposal) this.lastProposal = mark.index;
    return mark;
  }

  /** Whether it is certain that no new leaders were proposed after that note. */
  isUnchangedSince(id: string): boolean {
    return (this.byId.get(id)?.index ?? -Infinity) >= this.lastProposal;
  }

  forgetBefore(needed: Mark | undefined): void {
    const last = this.last?.index ?? 0;
    const keepFrom = Math.min(needed?.index ?? Infinity, last - MIN_KEPT);
    for (const { id, index } of this.byId.values()) {
      if (index >= keepFrom && index > last - MAX_KEPT) return;
      // Where a member has joined tells which of the kept events it has heard.
      if (index < keepFrom || !isJoining(id)) this.byId.delete(id);
    }
  }
}
