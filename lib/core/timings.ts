/** The longest delay that Node's timers take. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The intervals of background work, in milliseconds. Tests shorten them here. */
export const timings = {
  /** Between checks of a server's role and flags, and of the registry. */
  check: 5000,
  /** Before background work that has failed is tried again. */
  retry: 100,
  /** For how long a server that does not answer may hold up work that could do without it. */
  patience: 1000,
  /** Between the pings of a socket. */
  heartbeat: 2000,
  /** After this, the commands that wait on a silent socket are given up, unless writes are paused. */
  stall: 24_000,
  /** Entra hands out the next token five minutes before the last runs out, and wants it within two. */
  renewal: 60_000,
  /** A provider's SDK may try several sources before it finds the first token. */
  credentials: 30_000,
};
