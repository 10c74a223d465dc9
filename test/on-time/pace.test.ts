import { Namespace } from '../../lib/core/namespace.js';
import { Pattern } from '../../lib/core/pattern.js';
import { FIRST_SCAN, REPEATED_SCAN } from '../../lib/notifications/scanner.js';
import { fillKeys, RedisServer } from '../support/index.js';
import { callsOf } from '../support/lazy-server.js';
import { connectPrimary } from './primary.js';

const STALL_MS = 60_000;

/** Its only round trip so far was timed while the process stalled, as it may during boot. */
async function primaryAfterStall() {
  const { scanner, clock, connection, life } = await connectPrimary(await RedisServer.start());
  clock.roundTrip = STALL_MS;
  return { scanner, clock, pace: { connection, share: REPEATED_SCAN, life } };
}

it('times the round trip afresh before a scan', async () => {
  const { scanner, clock, pace } = await primaryAfterStall();
  await scanner.repeat(pace, async () => false);
  expect(clock.roundTrip).toBeLessThan(STALL_MS);
});

it('rests between steps that seem to cost the server nothing', async () => {
  const { scanner, pace } = await primaryAfterStall();
  const startedAt = performance.now();
  let steps = 0;
  await scanner.repeat(pace, async () => ++steps < 3);
  expect(performance.now() - startedAt).toBeGreaterThan(90);
});

it('serves scans that begin together with one pass, each to its own end', async () => {
  const server = await RedisServer.start();
  await fillKeys(server.admin, 5000, { prefix: 'a:' });
  await fillKeys(server.admin, 5000, { prefix: 'b:' });
  const { scanner, connection, life } = await connectPrimary(server);
  const seen = new Set();
  const scan = (pattern, visit, within = life) => {
    const pace = { connection, share: FIRST_SCAN, life: within };
    return scanner.scan(pace, new Namespace('', 'own:'), [new Pattern(pattern)], visit);
  };
  const note = (prefix) => async (keys) => {
    for (const key of keys) if (key.startsWith(prefix)) seen.add(key);
  };
  const brief = life.child();

  const outcomes = await Promise.allSettled([
    scan('a:*', note('a:')),
    scan('b:*', note('b:')),
    scan('a:*', () => Promise.reject(new Error('No'))),
    scan('a:*', async () => brief.end(), brief),
  ]);
  expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual([true, true, false, true]);
  expect(seen.size).toBe(10_000);
  expect(await callsOf(server, 'scan')).toBeLessThan(15);
});
