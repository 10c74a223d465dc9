import { randomUUID } from 'node:crypto';
import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import {
  type DurableExpiry,
  ExpiringKeys,
  OnKeyExpired,
  RetryLater,
} from 'nestjs-keyspace-notifications';
import { correlationId, log } from './correlation.js';
import { Database } from './database.js';
import { CLOSE_ORDERS, type Order, orderKey, PendingOrder } from './order.js';

/** Longer than it can take to store an order. */
const PLACING_MS = 60_000;

@Injectable()
export class OrdersService {
  constructor(
    private readonly expiringKeys: ExpiringKeys,
    private readonly database: Database,
  ) {}

  async create(items: string[], payWithinMs: number): Promise<Order> {
    const id = randomUUID();
    const pending: PendingOrder = { items, correlationId: correlationId() };
    // The deadline comes first, so that a crash in between leaves no order open for ever.
    await this.expiringKeys.set(orderKey(id), JSON.stringify(pending), { ttlMs: payWithinMs });
    await this.database.addOrder(id, items);
    log(`Placed order ${id}`);
    return this.find(id);
  }

  async pay(id: string): Promise<Order> {
    await this.recordOf(id);
    await this.database.endOrder(id, { status: 'paid' });
    const order = await this.recordOf(id);
    if (order.status !== 'paid') throw new ConflictException('The order is closed');
    // This only spares a needless call, so the buyer neither waits for it nor hears that it failed.
    this.expiringKeys.cancel(orderKey(id)).catch(() => log(`Order ${id} keeps its deadline`));
    return order;
  }

  async extend(id: string, payWithinMs: number): Promise<Order> {
    await this.recordOf(id);
    if (await this.expiringKeys.expire(orderKey(id), { ttlMs: payWithinMs })) return this.find(id);
    throw new ConflictException('The order is paid, or its deadline has passed');
  }

  /** An unpaid order comes with the time that is left to pay it. */
  async find(id: string): Promise<Order> {
    const order = await this.recordOf(id);
    if (order.status !== 'unpaid') return order;
    const payBy = (await this.expiringKeys.get(orderKey(id)))?.expiresAt;
    return { ...order, payBy, remainingMs: payBy ? Math.max(0, payBy.getTime() - Date.now()) : 0 };
  }

  /** Runs on one instance, and again after a throw or a crash. A second run changes nothing. */
  @OnKeyExpired('deadline:order:<id>', {
    durable: { group: CLOSE_ORDERS, schema: PendingOrder, backoffMs: 60_000 },
  })
  async close({ params, data, expiredAt }: DurableExpiry<PendingOrder>): Promise<void> {
    if (!(await this.database.findOrder(params.id))) {
      // A near deadline can come before its order is stored.
      if (Date.now() - expiredAt.getTime() < PLACING_MS) throw new RetryLater(1000);
      return;
    }
    await this.database.endOrder(params.id, {
      status: 'closed',
      released: data.items,
      dueAt: expiredAt.toISOString(),
      closedAt: new Date().toISOString(),
    });
    log(`Closed order ${params.id}`);
  }

  private async recordOf(id: string): Promise<Order> {
    const order = await this.database.findOrder(id);
    if (!order) throw new NotFoundException('No such order');
    return order;
  }
}
