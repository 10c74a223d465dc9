import { Test } from '@nestjs/testing';
import { KeyspaceTester } from 'nestjs-keyspace-notifications/testing';
import { AppModule } from '../src/app.module.js';
import { Database } from '../src/database.js';
import type { Order, Outcome } from '../src/order.js';
import { PageCache } from '../src/page-cache.js';

class MemoryDatabase {
  readonly discounts = new Map<string, number>();
  isDown = false;
  private readonly items = new Map<string, string[]>();
  private readonly outcomes = new Map<string, Outcome>();

  async addOrder(id: string, items: string[]): Promise<void> {
    this.items.set(id, items);
  }

  async endOrder(id: string, outcome: Outcome): Promise<void> {
    if (this.isDown) throw new Error('The database is down');
    if (!this.outcomes.has(id)) this.outcomes.set(id, outcome);
  }

  async findOrder(id: string): Promise<Order | undefined> {
    const items = this.items.get(id);
    return items && { id, items, ...(this.outcomes.get(id) ?? { status: 'unpaid' }) };
  }

  async findDiscount(code: string): Promise<number | undefined> {
    return this.discounts.get(code);
  }
}

/** The whole shop over HTTP, with no Redis. */
export async function startShop() {
  const keyspace = new KeyspaceTester();
  const database = new MemoryDatabase();
  const pages = new Map<string, string>();
  const log: string[] = [];
  const ignore = () => undefined;
  const logger = { log: (line: string) => log.push(line), warn: ignore, error: ignore };
  const module = await keyspace
    .attach(Test.createTestingModule({ imports: [AppModule] }))
    .overrideProvider(Database)
    .useValue(database)
    .overrideProvider(PageCache)
    .useValue(pages)
    .compile();
  const app = module.createNestApplication({ logger, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();

  const request = async (path: string, init?: RequestInit) => {
    const response = await fetch(url + path, init);
    return { code: response.status, body: (await response.json()) as Record<string, unknown> };
  };
  return {
    app,
    keyspace,
    database,
    pages,
    log,
    get: (path: string) => request(path),
    post: (path: string, body = {}, headers = {}) =>
      request(path, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...headers },
        body: JSON.stringify(body),
      }),
    close: () => app.close(),
  };
}

export type Shop = Awaited<ReturnType<typeof startShop>>;
