import { REPEATED_SCAN } from '../../lib/redis/scanner.js';
import { RedisServer } from '../support/index.js';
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
