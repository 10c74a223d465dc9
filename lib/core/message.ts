import type { Bytes } from './bytes.js';

/** An event of one key. */
export interface Message {
  db: number;
  type: string;
  key: Bytes;
  fields?: string[];
  mark?: Mark;
  verdict?: Verdict;
}

/** What the ledger knows of the events that one of its scripts has caused. */
export interface Mark {
  /** The groups that have them recorded. */
  groups: string[];
  /** If a key is about to fall due: a time of the server's before which none does. */
  dueAt: number | undefined;
}

/** Whether a `del` is real. One that is `unproven` is passed on, but cancels nothing. */
export type Verdict = 'real' | 'unproven' | 'false';
