export type { DeadLetter, DeadLetterPage, DurableOptions, GroupStats } from './core/durable.js';
export { KeyspaceError, type KeyspaceErrorCode } from './core/errors.js';
export type { KeyEventType } from './core/event-types.js';
export type {
  DurableExpiry,
  ExpiredValue,
  GapReason,
  HandlerFailure,
  HashFieldExpiredEvent,
  KeyEvent,
  KeyExpiredEvent,
  KeyspaceGap,
  Params,
} from './core/events.js';
export type {
  KeyspaceCounters,
  KeyspaceState,
  KeyspaceStatus,
  NodeStatus,
  QueueStatus,
} from './core/status.js';
export {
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
  OnKeySet,
  OnKeyspaceGap,
} from './nest/decorators.js';
export { DurableGroups, type PageOptions } from './nest/durable-groups.js';
export { type Deadline, ExpiringKeys } from './nest/expiring-keys.js';
export { KeyspaceHealth } from './nest/keyspace-health.js';
export {
  type KeyspaceNotificationsAsyncOptions,
  KeyspaceNotificationsModule,
} from './nest/keyspace-notifications.module.js';
export { KeyspaceSubscriber } from './nest/keyspace-subscriber.js';
export type { KeyspaceNotificationsOptions } from './nest/module-options.js';
export type { RedisConnection } from './server/connection-source.js';
