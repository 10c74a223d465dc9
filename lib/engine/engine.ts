import type { Dispatch } from '../core/dispatch.js';
import type { DurableHandler, KeyStore } from '../core/durable.js';
import type { KeyspaceStatus } from '../core/keyspace-status.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Status } from '../core/status.js';
import type { Admin } from '../durable/groups/admin.js';
import type { ResolvedOptions } from './options.js';

export type EngineWork = Pick<
  KeyspaceStatus,
  'queues' | 'deadlines' | 'scanning' | 'unattendedGroups'
>;

/** Where events come from and where durable keys go: Redis, or memory in an app's tests. */
export interface Engine {
  /** Both work from before `start` until `close`. */
  readonly keys: KeyStore;
  readonly groups: Admin;
  /** Resolves once the handlers' events are heard and the groups are at work. */
  start(durable: readonly DurableHandler[]): Promise<void>;
  work(): EngineWork;
  /** Takes in no more, and resolves when running durable handlers have ended. */
  stop(): Promise<void>;
  /** Aborts the durable handlers that are still running, and gives their work back. */
  abandon(): Promise<void>;
  close(): Promise<void>;
}

export interface EngineContext {
  options: ResolvedOptions;
  dispatch: Dispatch;
  status: Status;
  budget: MemoryBudget;
  /** For writes, which may come before `start`. The same array until `register()` adds a handler. */
  durableHandlers(): readonly DurableHandler[];
}

export type EngineFactory = (context: EngineContext) => Engine;

/** Tokens are fixed, so that the ESM and CommonJS builds agree on them. */
export const ENGINE_FACTORY = Symbol.for('nestjs-keyspace-notifications:engine');
export const MODULE_OPTIONS = Symbol.for('nestjs-keyspace-notifications:options');
