import type { Dispatch } from '../core/dispatch.js';
import type { DurableHandler, GroupAdmin, KeyStore } from '../core/durable.js';
import type { KeyspaceError } from '../core/errors.js';
import type { HandlerFailure } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Reporter } from '../core/reporter.js';
import type { KeyspaceStatus } from '../core/status.js';
import type { ResolvedOptions } from './options.js';

export type EngineStatus = Omit<KeyspaceStatus, 'counters' | 'problems'> & {
  problems: KeyspaceError[];
};

/** Where events come from and where durable keys go: Redis, or memory in an app's tests. */
export interface Engine {
  /** Both work from before `start` until `close`. */
  readonly keys: KeyStore;
  readonly groups: GroupAdmin;
  /** Resolves once the interests are heard and the groups are at work. */
  start(interests: readonly Interest[], durable: readonly DurableHandler[]): Promise<void>;
  status(): EngineStatus;
  /** Takes in no more, and resolves when running durable handlers have ended. */
  stop(): Promise<void>;
  /** Aborts the durable handlers that are still running. */
  abandon(): Promise<void>;
  close(): Promise<void>;
}

export interface EngineContext {
  options: ResolvedOptions;
  dispatch: Dispatch;
  reporter: Reporter;
  budget: MemoryBudget;
  /** The connection's database. */
  db: number;
  /** Set for a tool, which must not shut the old release out of its ledger by migrating it. */
  keepsFormat?: boolean;
  /** For writes, which may come before `start`. The same array until `register()` adds a handler. */
  durableHandlers(): readonly DurableHandler[];
  /** Tells the listener of every failed call, whichever part made the call. */
  onFailure(listener: (failure: HandlerFailure) => void): void;
}

export type EngineFactory = (context: EngineContext) => Engine;

/** Tokens are fixed, so that the ESM and CommonJS builds agree on them. */
export const ENGINE_FACTORY = Symbol.for('nestjs-keyspace-notifications:engine');
export const MODULE_OPTIONS = Symbol.for('nestjs-keyspace-notifications:options');
