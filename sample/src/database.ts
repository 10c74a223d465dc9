import { Injectable, Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';
import { REDIS_URL } from './config.js';
import type { Order, Outcome } from './order.js';

/** The shop's own records. Yours may be in SQL; these are in Redis so that the demo needs no other. */
@Injectable()
export class Database implements OnApplicationShutdown {
  private readonly logger = new Logger(Database.name);
  private readonly redis = new Redis(REDIS_URL).on('error', (error) =>
    this.logger.warn(error.message),
  );

  async addOrder(id: string, items: string[]): Promise<void> {
    await this.redis.hset(`record:${id}`, 'items', JSON.stringify(items));
  }

  /** The first outcome stays, as with `UPDATE ... WHERE status = 'unpaid'`. */
  async endOrder(id: string, outcome: Outcome): Promise<void> {
    await this.redis.hsetnx(`record:${id}`, 'outcome', JSON.stringify(outcome));
  }

  async findOrder(id: string): Promise<Order | undefined> {
    const [items, outcome] = await this.redis.hmget(`record:${id}`, 'items', 'outcome');
    if (!items) return undefined;
    const state = outcome ? (JSON.parse(outcome) as Outcome) : { status: 'unpaid' as const };
    return { id, items: JSON.parse(items) as string[], ...state };
  }

  /** Another service writes coupons, with `SET coupon:<code> <percent> EX <seconds>`. */
  async findDiscount(code: string): Promise<number | undefined> {
    const percent = await this.redis.get(`coupon:${code}`);
    return percent === null ? undefined : Number(percent);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
