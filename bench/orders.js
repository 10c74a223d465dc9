export const CONCURRENCY = 64;
export const HOUR_MS = 3_600_000;

/** Always 60 bytes. */
export const orderJson = (id) =>
  `{"id":"${String(id).padStart(8, '0')}","sku":"BK-2041-XL","qty":2,"cents":1299000}`;

/** A plan spreads `count` deadlines evenly over `spreadMs`, from `firstAt` on. */
export const deadlineOf = ({ firstAt, spreadMs = 0, count }, id) =>
  firstAt + Math.floor((id * spreadMs) / count);

export const idOf = (key) => Number(key.slice(key.lastIndexOf(':') + 1));
