import { Injectable, Logger } from '@nestjs/common';
import {
  type KeyEvent,
  type KeyExpiredEvent,
  type KeyspaceGap,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeyspaceGap,
} from 'nestjs-keyspace-notifications';
import { Database } from './database.js';

/** Each replica keeps the coupons that it has read, so each must hear when one is gone. */
@Injectable()
export class CouponsService {
  private readonly logger = new Logger(CouponsService.name);
  // Promises are kept, so that an event which overtakes a read still removes its result.
  private readonly cache = new Map<string, Promise<number | undefined>>();

  constructor(private readonly database: Database) {}

  async discount(code: string): Promise<number | undefined> {
    if (!this.cache.has(code)) this.cache.set(code, this.database.findDiscount(code));
    let percent: number | undefined;
    try {
      percent = await this.cache.get(code);
    } finally {
      if (percent === undefined) this.cache.delete(code);
    }
    return percent;
  }

  @OnKeyExpired('coupon:<code>')
  forgetExpired(event: KeyExpiredEvent): void {
    this.cache.delete(event.params.code);
    this.logger.log(`Coupon ${event.params.code} expired`);
  }

  @OnKeyEvicted('coupon:<code>')
  forgetEvicted(event: KeyEvent<'evicted'>): void {
    this.cache.delete(event.params.code);
    this.logger.warn(`Coupon ${event.params.code} was evicted: Redis is short of memory`);
  }

  @OnKeyspaceGap()
  forgetAll(gap: KeyspaceGap): void {
    this.cache.clear();
    this.logger.log(`Events may have been missed (${gap.reason}), so the cache starts anew`);
  }
}
