export const REDIS_URL = process.env.REDIS_URL ?? 'redis://localhost:6379';
/** A second server, which may evict any key. */
export const CACHE_URL = process.env.CACHE_URL ?? REDIS_URL;
export const REMIND_BEFORE_MS = Number(process.env.REMIND_BEFORE_MS ?? 3_600_000);
