import { TransactionHost } from '@nestjs-cls/transactional';
import { DataSource } from 'typeorm';
import { startApp } from '../support/app.js';
import { RedisServer } from '../support/index.js';
import { codeWith, compile, importRecipe } from './example.js';
import { startPostgres } from './postgres.js';

export const [CLOSE, REMIND] = ['close-orders', 'remind-to-pay'];

export const inMinutes = (minutes) => new Date(Date.now() + minutes * 60_000);
export const idsOf = (count) => Array.from({ length: count }, (_, at) => String(1000 + at));

async function transactionsOn(source) {
  const database = {
    module: class Database {},
    global: true,
    providers: [{ provide: DataSource, useValue: source }],
    exports: [DataSource],
  };
  const wiring = codeWith('docs/recipes.md', 'export const transactions');
  return [database, (await import(compile(wiring))).transactions];
}

/** One Postgres for the file, and for each test an empty table and a Redis of its own. */
export function useOrders() {
  let postgres, recipe, observer;
  beforeAll(async () => {
    postgres = await startPostgres();
    recipe = { ...(await importRecipe('Orders')), ...(await importRecipe('OrderDeadlines')) };
    observer = await postgres.connect([recipe.Order]);
  });
  beforeEach(async () => {
    await observer.query('TRUNCATE orders');
    site.redis = await RedisServer.start();
  });

  const site = {
    /** Outside the app's pool. */
    table: () => observer.getRepository(recipe.Order),
    count: (state) => site.table().countBy({ state }),

    async start({ restock = async (_id) => {}, restores = false, ...options } = {}) {
      const [mails, restocked, ended] = [[], [], []];
      const shop = {
        askToPay: async (id, idempotencyKey) => mails.push({ id, idempotencyKey }),
        async restock(id) {
          await restock(id);
          restocked.push(id);
        },
      };
      const around = ({ handler }, next) => next().finally(() => ended.push(handler));
      const started = await startApp(
        { connection: site.redis.url, around, ...options },
        [
          recipe.Orders,
          ...(restores ? [recipe.OrderDeadlines] : []),
          { provide: recipe.Shop, useValue: shop },
        ],
        { imports: await transactionsOn(await postgres.connect([recipe.Order])) },
      );
      return {
        ...started,
        orders: started.app.get(recipe.Orders),
        mails,
        restocked,
        /** How many calls of that handler have ended, well or not. */
        ended: (handler) => ended.filter((name) => name === handler).length,
        inTransaction: (body) => started.app.get(TransactionHost).withTransaction(body),
      };
    },
  };
  return site;
}
