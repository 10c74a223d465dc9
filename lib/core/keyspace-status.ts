/** `up`: all is heard. `degraded`: some of it works. `down`: nothing is known to be heard. */
export type KeyspaceState = 'up' | 'degraded' | 'down';

export interface NodeStatus {
  /** `host:port`, a socket's path, or the name that Sentinel knows it by. */
  address: string;
  /** Whether this primary is heard. */
  state: KeyspaceState;
  /** Product and version, such as `Redis 7.4.7`, once the server has told. */
  server?: string;
  /** `notify-keyspace-events`, where `CONFIG GET` is allowed. */
  flags?: string;
  /** Flag letters that handlers need and that could be neither read nor probed. */
  unverified: string;
}

/** One handler's work in this process. */
export interface QueueStatus {
  /** `Class.method`. */
  handler: string;
  /** Events that wait for a call. */
  waiting: number;
  /** Calls that have not ended. */
  running: number;
}

/** Totals since boot. */
export interface KeyspaceCounters {
  /** Notifications that a non-durable handler or listener wanted. */
  events: number;
  /** Calls of durable handlers. */
  deliveries: number;
  /** Calls of handlers and listeners that failed. */
  errors: number;
  /** Periods in which events may have been missed. */
  gaps: number;
  /** Events, keys and values given up for lack of memory, and reminders that came too late. */
  dropped: number;
  /** Messages on a notification channel that were no event. */
  malformed: number;
}

/** What the module can hear and has to do. Also the payload of `keyspace-notifications.status`. */
export interface KeyspaceStatus {
  /** The connection's `name`, if it has one. */
  connection?: string;
  state: KeyspaceState;
  /** Why the state is not `up`, a sentence each. */
  problems: string[];
  nodes: NodeStatus[];
  queues: QueueStatus[];
  /** Totals since boot. */
  counters: KeyspaceCounters;
  /** Deadlines held in memory for non-durable handlers. */
  deadlines: number;
  /** Whether the scan that follows boot or a gap is still running, here or in the leading instance. */
  scanning: boolean;
  /** Durable groups, of any app, that have due work and no worker. */
  unattendedGroups: string[];
}
