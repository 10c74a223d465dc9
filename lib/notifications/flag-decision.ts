import type { ServerVersion } from '../redis/server-version.js';
import type { ChannelPlan } from './channels.js';
import { flagsMissing, type Shortfall } from './flag-errors.js';
import {
  type ChannelKind,
  classesNeeded,
  common,
  expand,
  knownTo,
  union,
  without,
} from './flags.js';

export type ConfigureMode = 'if-empty' | 'merge' | 'never';

/** What is known of a server's `notify-keyspace-events`. */
export interface Flags {
  /** Absent where `CONFIG` is refused. */
  value?: string;
  /** The flags known to be on, with `A` spelled out. */
  on: string;
  /** Needed flags that are only assumed to be on. */
  unverified: string;
  /** Absent if no channel is known to work. */
  kind?: ChannelKind;
  wrote?: boolean;
}

export interface FlagFacts {
  plan: ChannelPlan;
  server: ServerVersion | undefined;
  configure: ConfigureMode;
  value: string;
  /** Of the flags that `A` hides, those that a probe has heard, and those that it could not test. */
  hidden: { on: string; unknown: string };
  /** What a new value has besides what the handlers need. */
  base: string;
  /** The channels that are subscribed to, though their flag may be off. */
  kind: ChannelKind;
}

/** What the value gives, and what to write if that is not enough. Throws if it may not be written. */
export function decideFlags(facts: FlagFacts): {
  flags: Flags;
  wanted?: string;
  shortfall?: Shortfall;
} {
  const { plan, server, configure, value, hidden, base, kind } = facts;
  const { interests } = plan;
  const needed = classesNeeded(interests, server);
  const on = expand(value + hidden.on, server);
  const unverified = common(hidden.unknown, needed);
  const flags = { value, on, unverified, kind: on.includes(kind) ? kind : undefined };
  const missing = without(kind + needed, on + unverified);
  const mayWrite = value ? configure === 'merge' : configure !== 'never';
  // An app without handlers only fills an empty setting.
  if (interests.length === 0) return { flags, wanted: mayWrite && !value ? base : undefined };
  if (!missing) return { flags };
  const shortfall = { interests, server, missing };
  if (!mayWrite) throw flagsMissing(shortfall, value, hidden.on + hidden.unknown);
  const fields = plan.wantsFields && !value ? knownTo(server, 'T') : '';
  return {
    flags,
    shortfall,
    wanted: union(base, without(kind + needed + fields, expand(base, server))),
  };
}
