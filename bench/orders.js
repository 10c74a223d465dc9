export const CONCURRENCY = 64;
export const HOUR_MS = 3_600_000;
export const SMALL = 60;
export const LARGE = 4096;

/** An order whose JSON has exactly that many bytes, from 60 up. */
export const order = (id, bytes = SMALL) => ({
  id: String(id).padStart(8, '0'),
  sku: 'BK-2041-XL'.padEnd(bytes - 50, '-0123456789'),
  qty: 2,
  cents: 1_299_000,
});

export const orderJson = (id, bytes) => JSON.stringify(order(id, bytes));

/**
 * A plan spreads `count` deadlines evenly over `spreadMs`, from `firstAt` on. With `ttlMs` instead,
 * each is that long after its write.
 */
export const deadlineOf = ({ firstAt, spreadMs = 0, count, ttlMs }, id) =>
  ttlMs ? Date.now() + ttlMs : firstAt + Math.floor((id * spreadMs) / count);

/** Orders that stay pending for as long as any measure runs. */
export const pendingPlan = (count) => ({ count, firstAt: Date.now() + HOUR_MS, spreadMs: HOUR_MS });

export const idOf = (key) => Number(key.slice(key.lastIndexOf(':') + 1));
