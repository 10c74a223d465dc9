import { Telemetry } from '../../lib/module/telemetry.js';
import { startMetrics, startTracing } from '../operations/sdk.js';

async function hooks() {
  const telemetry = await Telemetry.load();
  const handler = { group: 'orders', call() {} };
  const metrics = telemetry.measure({ groups: [] });
  return { spans: telemetry.trace(handler) !== handler, metrics: !!metrics };
}

test('without an SDK nothing is hooked', async () => {
  expect(await hooks()).toEqual({ spans: false, metrics: false });
});

test('tracing alone hooks no metrics', async () => {
  startTracing();
  expect(await hooks()).toEqual({ spans: true, metrics: false });
});

test('metrics alone hook no spans', async () => {
  startMetrics();
  expect(await hooks()).toEqual({ spans: false, metrics: true });
});
