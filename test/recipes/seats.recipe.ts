import { setTimeout as pause } from 'node:timers/promises';
import { DataSource } from 'typeorm';
import { holds, NOW } from '../durable/shop.js';
import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { importRecipe, recipeCode } from './example.js';
import { startPostgres } from './postgres.js';

const SEATS = Array.from({ length: 200 }, (_, at) => `A${at}`);

let recipe, db, redis, app, seats, refreshed;

beforeAll(async () => {
  recipe = await importRecipe('Seats');
  db = await (await startPostgres()).connect();
  await db.query(/CREATE TABLE .*/.exec(recipeCode('Seats'))[0]);
});

beforeEach(async () => {
  await db.query('TRUNCATE tickets');
  [redis, refreshed] = [await RedisServer.start(), []];
  app = await startApp({ connection: redis.url }, [
    recipe.Seats,
    { provide: DataSource, useValue: db },
    { provide: recipe.SeatMap, useValue: { refresh: async (seat) => refreshed.push(seat) } },
  ]);
  seats = app.app.get(recipe.Seats);
});

const tickets = () => db.query('SELECT * FROM tickets');

test('of many buyers one gets the hold, and the seat is free once it is released', async () => {
  const tokens = await Promise.all(Array.from({ length: 20 }, () => seats.hold('A1')));
  const held = tokens.filter(Boolean);

  expect(held).toHaveLength(1);
  expect(await seats.release('A1', 'a guess')).toBe(false);
  expect(await seats.release('A1', held[0])).toBe(true);
  expect(await seats.hold('A1')).toBeDefined();
});

test("a lapsed hold can neither buy the seat nor release the next buyer's", async () => {
  const ann = await seats.hold('A1');
  await app.keys.expire('hold:A1', NOW);
  const bob = await seats.hold('A1');
  await holds(app, { scheduled: 1 }, 'seat-holds');

  expect(refreshed).toEqual(['A1']);
  expect(await seats.release('A1', ann)).toBe(false);
  expect(await seats.buy('A1', ann, 'ann')).toBe(false);
  expect(await seats.buy('A1', bob, 'bob')).toBe(true);
  expect(await tickets()).toEqual([{ seat: 'A1', buyer: 'bob' }]);
});

test("a release near the deadline never deletes the next buyer's hold", async () => {
  const race = async (seat, at) => {
    const ann = await seats.hold(seat);
    await app.keys.expire(`hold:${seat}`, { ttlMs: 100 });
    const [bob] = await Promise.all([
      until(() => seats.hold(seat), { intervalMs: 1 }),
      pause(80 + (at % 40)).then(() => seats.release(seat, ann)),
    ]);
    return (await redis.call('GET', `hold:${seat}`)) === bob ? [] : [seat];
  };

  const lost = [];
  // A few at a time, or the buyers would wait for the pool until long after the deadline.
  for (let at = 0; at < SEATS.length; at += 10) {
    const races = SEATS.slice(at, at + 10).map((seat, offset) => race(seat, at + offset));
    lost.push(...(await Promise.all(races)).flat());
  }

  expect(lost).toEqual([]);
});

test('a sold seat cannot be held', async () => {
  await seats.buy('A1', await seats.hold('A1'), 'ann');
  await app.keys.expire('hold:A1', NOW);

  expect(await seats.hold('A1')).toBeUndefined();
});

test('a seat is sold once, even if Redis loses the hold in the middle of a purchase', async () => {
  const ann = await seats.hold('A1');
  const purchases = [];

  await db.transaction(async (slow) => {
    const waiting = 'SELECT 1 FROM pg_locks WHERE NOT granted';
    const allWait = () => until(async () => (await db.query(waiting)).length === purchases.length);
    await slow.query('LOCK tickets IN SHARE MODE');
    purchases.push(seats.buy('A1', ann, 'ann'));
    await allWait();
    await redis.call('FLUSHALL');
    purchases.push(seats.buy('A1', await until(() => seats.hold('A1')), 'bob'));
    await allWait();
  });

  expect((await Promise.all(purchases)).filter(Boolean)).toHaveLength(1);
  expect(await tickets()).toHaveLength(1);
});
