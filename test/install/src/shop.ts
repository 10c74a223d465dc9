import { Injectable } from '@nestjs/common';
import { OnEvent } from '@nestjs/event-emitter';
import {
  type DurableExpiry,
  type KeyExpiredEvent,
  OnKeyExpired,
} from 'nestjs-keyspace-notifications';
import { firstValueFrom, ReplaySubject } from 'rxjs';

@Injectable()
export class Shop {
  readonly coupons = new ReplaySubject<string>();
  readonly orders = new ReplaySubject<{ id: string; value: unknown }>();
  readonly nestEvents = new ReplaySubject<string>();

  @OnKeyExpired('coupon:<code>')
  forget(event: KeyExpiredEvent): void {
    this.coupons.next(event.params.code);
  }

  @OnKeyExpired('order:<id>', { durable: { group: 'close-orders' } })
  close(event: DurableExpiry): void {
    this.orders.next({ id: event.params.id, value: event.value });
  }

  @OnEvent('keyspace.expired')
  note(event: KeyExpiredEvent): void {
    if (event.key.startsWith('coupon:')) this.nestEvents.next(event.key);
  }

  /** Waits for the first call of each handler. */
  firstCalls() {
    const { coupons, orders, nestEvents } = this;
    return Promise.all([
      firstValueFrom(coupons),
      firstValueFrom(orders),
      firstValueFrom(nestEvents),
    ]);
  }
}
