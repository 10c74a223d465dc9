import type { Interest } from '../../core/interest.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Message } from '../../core/messages.js';
import type { Turn } from '../../core/turn.js';
import type { NodeSubscriber } from '../node-subscriber.js';
import type { Loss } from './backlog.js';
import type { Cover } from './cover.js';

/** What does a job's work for one primary, in whichever instance is in charge. */
export interface Consumer {
  /** Gets the job's events in order. Another instance redoes those whose turn has not ended. */
  take?(message: Message, turn?: Turn): void;
  /** Events that nobody has finished were given up for lack of memory. */
  lost?(loss: Loss): void;
  /** This instance is in charge of the others' work too, until `term` ends. */
  lead?(term: Lifetime): void;
  /** Another instance is in charge. Without a cover, a consumer must look after itself. */
  follow?(cover: Cover): void;
  /**
   * For events that a consumer hears by itself. Resolves, once those so far are dealt with, to a
   * count that rises whenever one may have been passed over. Must not reject.
   */
  recorded?(): Promise<number>;
  isScanning?(): boolean;
}

/** Work on events that one instance does for all that have it. */
export interface Job {
  /** The same in every instance that shares the job. */
  name: string;
  /** The events for `take()`. */
  interests: readonly Interest[];
  /** How long a leader may be silent, with its connection open, before it is replaced. */
  timeoutMs: number;
  /** Whether repeats are harmless, so that each instance may work alone if it cannot publish. */
  mayRepeat: boolean;
  /** Whether a `del` waits for the server to confirm that it is still a primary. */
  confirmsDeletions: boolean;
  consumerFor(subscriber: NodeSubscriber): Consumer;
}
