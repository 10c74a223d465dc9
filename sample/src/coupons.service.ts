import { Injectable } from '@nestjs/common';
import {
  type DurableReminder,
  type KeyEvent,
  type KeyExpiredEvent,
  type KeyspaceGap,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeyExpiring,
  OnKeyspaceGap,
} from 'nestjs-keyspace-notifications';
import { REMIND_BEFORE_MS } from './config.js';
import { log } from './correlation.js';
import { Database } from './database.js';

/** Each instance keeps the coupons that it has read, so each must hear when one is gone. */
@Injectable()
export class CouponsService {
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

  /** One instance tells the customer. A real shop sends a mail, with `id` as its idempotency key. */
  @OnKeyExpiring('coupon:<code>', {
    beforeMs: REMIND_BEFORE_MS,
    durable: { group: 'remind-coupons' },
  })
  remind({ params, expiresAt }: DurableReminder): void {
    log(`Reminder: coupon ${params.code} runs out at ${expiresAt.toISOString()}`);
  }

  @OnKeyExpired('coupon:<code>')
  forgetExpired(event: KeyExpiredEvent): void {
    this.cache.delete(event.params.code);
    log(`Coupon ${event.params.code} expired`);
  }

  @OnKeyEvicted('coupon:<code>')
  forgetEvicted(event: KeyEvent<'evicted'>): void {
    this.cache.delete(event.params.code);
    log(`Coupon ${event.params.code} was evicted: Redis is short of memory`);
  }

  @OnKeyspaceGap()
  forgetAll(gap: KeyspaceGap): void {
    this.cache.clear();
    log(`Events may have been missed (${gap.reason}), so the cache starts anew`);
  }
}
