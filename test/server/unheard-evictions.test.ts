// No probe can test flag `e`, so without CONFIG only the server's evictions show whether it is on.
import { OnKeyEvicted } from '../../lib/index.js';
import { evictAll } from '../durable/shop.js';
import { recorder } from '../support/app.js';
import { fillKeys, until } from '../support/index.js';
import { asUser, startObserved, startServer } from './helpers.js';

const KEYS = 208;

async function startAndEvict(flags, prefix) {
  const server = await startServer(flags, ['--maxmemory-policy', 'volatile-lru']);
  const connection = await asUser(server, '~* &* +@all -config');
  const handler = recorder(OnKeyEvicted('page:*'));
  const app = await startObserved({ connection }, [handler]);
  await fillKeys(server.admin, KEYS, { prefix });
  await evictAll(server);
  return { ...app, handler };
}

it('is not up once the server has evicted unheard, and stays up where flag `e` is on', async () => {
  // These start first, so they have had as many checks by the time that the last one is judged.
  const hearing = await startAndEvict('KEg$hxe', 'page:');
  const unconcerned = await startAndEvict('KEg$hxe', 'other:');
  const deaf = await startAndEvict('KEg$hx', 'page:');

  await until(() => deaf.status().state !== 'up', {
    timeoutMs: 40_000,
    message: () => `a state other than up, with ${deaf.handler.events.length} evictions heard`,
  });

  expect(deaf.status().problems.join()).toMatch(/evict/i);
  expect(hearing.handler.events).toHaveLength(KEYS);
  expect([hearing.states, unconcerned.states]).toEqual([['up'], ['up']]);
});
