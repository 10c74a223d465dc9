import * as v from 'valibot';

const leaderSchema = v.object({ id: v.string(), filter: v.string(), lineage: v.string() });

const reportSchema = v.object({
  /** The id of the last note that the sender had heard. */
  after: v.string(),
  /** The id of the note that last changed the leaders, as far as the sender knew. */
  epoch: v.optional(v.string()),
  leaders: v.array(leaderSchema),
  /** The sender has finished all its events that came before the note with this id. */
  checkpoint: v.string(),
  /** Up to this later note it has finished the events of all keys but those with these hashes. */
  finished: v.object({ before: v.string(), except: v.array(v.number()) }),
  /** Its consumer has recorded all before that note, unless `lapses` has risen. */
  progress: v.optional(v.object({ before: v.string(), lapses: v.number() })),
  isScanning: v.boolean(),
  isLeaving: v.boolean(),
  /** Who is to lead from here on. Of several proposals for one epoch, the first wins. */
  proposal: v.optional(v.array(leaderSchema)),
});

const noteSchema = v.object({
  from: v.string(),
  /** Counts a member's notes. With number 0 it joins. */
  serial: v.number(),
  /** A note without one asks the leaders for theirs. */
  report: v.optional(reportSchema),
});

/** What the members of a group publish to each other. */
export type Note = v.InferOutput<typeof noteSchema>;
export type Report = v.InferOutput<typeof reportSchema>;
/** `lineage` names a succession of leaders between whom no event went unheard. */
export type LeaderRecord = v.InferOutput<typeof leaderSchema>;

export const noteId = (from: string, serial: number) => `${from}/${serial}`;
export const isJoining = (id: string) => id.endsWith('/0');

/** `undefined` for whatever else somebody has published on the channel. */
export function parseNote(text: string): Note | undefined {
  try {
    return v.parse(noteSchema, JSON.parse(text));
  } catch {
    return undefined;
  }
}
