export type { Around, HandlerCall } from './core/dispatch.js';
export type {
  DeadLetter,
  DeadLetterPage,
  DurableOptions,
  EntryPage,
  EntryState,
  GroupEntry,
  GroupStats,
  PendingKey,
} from './core/durable.js';
export { KeyspaceError, type KeyspaceErrorCode } from './core/errors.js';
export type { KeyEventType } from './core/event-types.js';
export type {
  DurableEvent,
  DurableExpiry,
  DurableReminder,
  ExpiredValue,
  GapReason,
  HandlerFailure,
  HashFieldExpiredEvent,
  KeyEvent,
  KeyExpiredEvent,
  KeyspaceGap,
  Params,
  ValueBuffer,
} from './core/events.js';
export { RetryLater, UnrecoverableError } from './core/handler-errors.js';
export type { StandardSchema } from './core/schema.js';
export type {
  KeyspaceCounters,
  KeyspaceState,
  KeyspaceStatus,
  NodeStatus,
  QueueStatus,
} from './core/keyspace-status.js';
export {
  type ConnectionOptions,
  type DurableHandlerOptions,
  type HandlerDecorator,
  type HandlerOptions,
  type KeyPattern,
  OnHashFieldExpired,
  OnKeyChanged,
  OnKeyDeleted,
  OnKeyEvent,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeyExpiring,
  OnKeySet,
  OnKeyspaceGap,
  type ReminderOptions,
} from './handlers/decorators.js';
export { DurableGroups, type EntryOptions, type PageOptions } from './module/durable-groups.js';
export { type Deadline, type KeyCondition, ExpiringKeys } from './module/expiring-keys.js';
export { type HealthReport, KeyspaceHealth } from './module/keyspace-health.js';
export {
  type KeyspaceNotificationsAsyncOptions,
  KeyspaceNotificationsModule,
} from './module/keyspace-notifications.module.js';
export { KeyspaceSubscriber } from './module/keyspace-subscriber.js';
export { getKeyspaceToken } from './module/tokens.js';
export type { KeyspaceNotificationsOptions } from './engine/options.js';
export type { RedisConnection } from './redis/connection-input.js';
export type { RedisCredentials, RedisLogin } from './redis/login.js';
