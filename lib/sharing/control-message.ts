import * as v from 'valibot';
import type { Progress } from './job.js';

const reportSchema = v.object({
  kind: v.picklist(['lead', 'leave', 'resign']),
  /** The id of the last message that the sender had heard. Positions count from that one. */
  after: v.string(),
  /** Names a line of leaders between whom no event went unheard. */
  generation: v.string(),
  progress: v.object({
    since: v.number(),
    until: v.number(),
    open: v.array(v.tuple([v.number(), v.number()])),
    isScanning: v.boolean(),
  }),
});

const messageSchema = v.object({
  id: v.string(),
  /** For how long the sender has heard the job's events. */
  listenedMs: v.number(),
  /** With it, the sender leads or claims to. Without it, it asks the leader for one. */
  report: v.optional(reportSchema),
});

/** What the instances that share a job publish to each other. */
export type ControlMessage = v.InferOutput<typeof messageSchema>;
export type Report = v.InferOutput<typeof reportSchema>;

/** `undefined` for whatever else somebody has published on the channel. */
export function parseControlMessage(text: string): ControlMessage | undefined {
  try {
    return v.parse(messageSchema, JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The same progress, with all positions moved by that much. */
export function shift({ since, until, open, isScanning }: Progress, by: number): Progress {
  const ranges = open.map(([from, before]): [number, number] => [from + by, before + by]);
  return { since: since + by, until: until + by, open: ranges, isScanning };
}
