import type { Interest } from '../../core/interest.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Message } from '../../core/messages.js';
import type { Turn } from '../../core/turn.js';
import type { NodeSubscriber } from '../node-subscriber.js';
import type { Loss } from './backlog.js';

/** What does a job's work for one primary, in whichever instance is in charge. */
export interface Consumer {
  /** Gets the events in order. Another instance redoes those whose turn has not ended. */
  take(message: Message, turn: Turn): void;
  /** This instance is in charge of the others' work too, until `term` ends. */
  lead?(term: Lifetime): void;
  /**
   * Makes up for events that no instance has heard. `life` ends when this instance loses charge,
   * and its successor then starts over. Must not reject.
   */
  catchUp?(life: Lifetime): Promise<void>;
  /** Events that nobody has finished were given up for lack of memory. A catch-up follows. */
  lost?(loss: Loss): void;
}

/** Work on events that one instance does for all that have it. */
export interface Job {
  /** The same in every instance that shares the job. */
  name: string;
  interests: readonly Interest[];
  /** How long a leader may be silent, with its connection open, before it is replaced. */
  timeoutMs: number;
  /** Whether repeats are harmless, so that each instance may work alone if it cannot publish. */
  mayRepeat: boolean;
  /** Whether a `del` waits for the server to confirm that it is still a primary. */
  confirmsDeletions: boolean;
  consumerFor(subscriber: NodeSubscriber): Consumer;
}
