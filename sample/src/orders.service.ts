import { randomUUID } from 'node:crypto';
import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';
import { type DurableExpiry, ExpiringKeys, OnKeyExpired } from 'nestjs-keyspace-notifications';
import { Database } from './database.js';
import type { Order } from './order.js';

@Injectable()
export class OrdersService {
  constructor(
    private readonly expiringKeys: ExpiringKeys,
    private readonly database: Database,
  ) {}

  async create(items: string[], payWithinMs: number): Promise<Order> {
    const id = randomUUID();
    // The deadline comes first, so that a crash in between leaves no order open for ever.
    await this.expiringKeys.set(`order:${id}`, JSON.stringify(items), { ttlMs: payWithinMs });
    await this.database.addOrder(id, items);
    return this.find(id);
  }

  async pay(id: string): Promise<Order> {
    await this.find(id);
    await this.database.endOrder(id, { status: 'paid' });
    const order = await this.find(id);
    if (order.status !== 'paid') throw new ConflictException('The order is closed');
    await this.expiringKeys.cancel(`order:${id}`);
    return order;
  }

  async extend(id: string, payWithinMs: number): Promise<Order> {
    const order = await this.find(id);
    if (await this.expiringKeys.expire(`order:${id}`, { ttlMs: payWithinMs })) return order;
    throw new ConflictException('The order is paid, or its deadline has passed');
  }

  async find(id: string): Promise<Order> {
    const order = await this.database.findOrder(id);
    if (!order) throw new NotFoundException('No such order');
    return order;
  }

  /** Runs on one replica, and again after a throw or a crash. A second run changes nothing. */
  @OnKeyExpired('order:<id>', { durable: { group: 'close-orders' } })
  async close(event: DurableExpiry): Promise<void> {
    await this.database.endOrder(event.params.id, {
      status: 'closed',
      released: typeof event.value === 'string' ? (JSON.parse(event.value) as string[]) : [],
      dueAt: event.expiredAt.toISOString(),
      closedAt: new Date().toISOString(),
    });
  }
}
