import { createHash } from 'node:crypto';
import type { Lifetime } from '../core/lifetime.js';

// All instances that share a job hear the same events of it in the same order. Each counts them,
// and that count is an event's position.

/** How far a leader has got. */
export interface Progress {
  /** It answers for the events from this position on. */
  since: number;
  /** It has finished those before this position, except in the open ranges. */
  until: number;
  open: [from: number, before: number][];
  isScanning: boolean;
}

/** One instance's time as the leader. */
export interface Term {
  life: Lifetime;
  /** Until this moment of `performance.now()`, no other instance can have replaced it. */
  leaseEnd: number;
}

/** Work on one primary's events that one instance does for all. */
export interface Job {
  /** The same in all instances that want the same events for the same purpose. */
  readonly name: string;
  /** How long a leader may be silent, with its connection open, before it is replaced. */
  readonly timeoutMs: number;
  /** Names the handler whose calls should not repeat. Without one, instances may work side by side. */
  readonly handler?: string;
  /** That of the next event. */
  readonly position: number;
  /** From this position on it has every event that is not known to be finished. */
  readonly since: number;
  /** It hears every event for as long as `life` lasts. */
  join(life: Lifetime): void;
  lead(term: Term): void;
  /** For the last word of a leader it is exact, even if that takes longer. */
  progress(isLast: boolean): Progress;
  /** Another instance leads. If its line of leaders `isUnbroken`, they have had all earlier events. */
  follow(progress: Progress, isUnbroken: boolean): void;
  /** It keeps no further event. Resolves when it has none left. */
  drain(): Promise<void>;
  /** No leader will say what became of the events that it keeps, so it sees to them itself. */
  workAlone(): void;
}

export function digestOf(definition: unknown): string {
  return createHash('sha256').update(JSON.stringify(definition)).digest('hex').slice(0, 16);
}
