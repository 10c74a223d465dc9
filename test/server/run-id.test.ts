import { randomBytes } from 'node:crypto';
import { startApp } from '../support/app.js';
import { TcpProxy } from '../support/index.js';
import { expectExpiry, orders, startServer } from './helpers.js';

function withNewRunId(reply) {
  const runId = `run_id:${randomBytes(20).toString('hex')}`;
  return Buffer.from(reply.toString('latin1').replace(/run_id:\w{40}/, runId), 'latin1');
}

it('serves plain handlers through a proxy that gives each socket another run_id', async () => {
  const server = await startServer('KEA');
  const proxy = await TcpProxy.start(server, { rewrite: withNewRunId });
  const handler = orders();

  const { status } = await startApp({ connection: proxy.url }, [handler]);

  await expectExpiry(server, handler);
  expect(status().state).toBe('up');
});
