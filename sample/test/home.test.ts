import { startShop } from './shop.js';

test('the home page is put back when the cache server evicts it, and only then', async () => {
  const shop = await startShop();
  try {
    await shop.keyspace.emit('evicted', 'page:home');
    await shop.keyspace.emit('evicted', 'page:other', { connection: 'cache' });
    expect(shop.pages.size).toBe(0);

    await shop.keyspace.emit('evicted', 'page:home', { connection: 'cache' });
    expect(shop.pages.get('page:home')).toContain('Tea');
  } finally {
    await shop.close();
  }
});
