import * as v from 'valibot';
import { z } from 'zod';
import {
  type DurableExpiry,
  type DurableOptions,
  type DurableReminder,
  type HashFieldExpiredEvent,
  type KeyEvent,
  type KeyExpiredEvent,
  type KeyspaceGap,
  type KeyspaceSubscriber,
  OnHashFieldExpired,
  OnKeyChanged,
  OnKeyDeleted,
  OnKeyEvent,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeyExpiring,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';

const durable = { group: 'orders' };
const schema = z.object({ total: z.string().transform(Number), note: z.string().optional() });
const typed = { durable: { group: 'orders', schema } };
const byValibot = { durable: { group: 'orders', schema: v.object({ total: v.number() }) } };
type Order = z.infer<typeof schema>;

const annotated: DurableOptions<Order> = { group: 'orders', schema };
// @ts-expect-error Only a schema can give an order.
export const unvalidated: DurableOptions<Order> = { group: 'orders' };

export function registered(subscriber: KeyspaceSubscriber) {
  subscriber.register('a', OnKeyExpired('a:*', typed), (event) => event.data.total.toFixed());
  subscriber.register('a', OnKeySet('a:*'), (event: KeyEvent) => event.key);
  subscriber.register('a', OnKeyspaceGap({ connection: 'cache' }), (gap) => gap.reason);
  // @ts-expect-error Only a durable handler gets a value.
  subscriber.register('a', OnKeyExpired('a:*'), (event: DurableExpiry) => event.value);
  // @ts-expect-error The schema's output has a number.
  subscriber.register('a', OnKeyExpired('a:*', typed), (e: DurableExpiry<string>) => e);
  // @ts-expect-error Nothing has validated it.
  subscriber.register('a', OnKeyExpired('a:*', { durable }), (e: DurableExpiry<Order>) => e);
}

export class Right {
  @OnKeyExpired('a:*', typed) zod(_event: DurableExpiry<Order>) {}
  @OnKeyExpired('a:*', byValibot) valibot(_event: DurableExpiry<{ total: number }>) {}
  @OnKeyExpired('a:*', { durable: annotated }) annotated(_event: DurableExpiry<Order>) {}
  @OnKeyExpired('a:*', typed) untyped(_event: DurableExpiry) {}
  @OnKeyExpiring('a:*', { beforeMs: 1, durable }) reminder(_event: DurableReminder) {}
  @OnKeyExpiring('a:*', { beforeMs: 1, ...typed }) typedReminder(_event: DurableReminder<Order>) {}
  @OnKeyExpired('a:*') exact(_event: KeyExpiredEvent) {}
  @OnKeyExpired() wider(_event: KeyEvent) {}
  @OnKeyExpired(['a:*', 'b:*']) part(_event: { key: string }) {}
  @OnKeyExpired() parameterless() {}
  @OnKeyExpired() generic<Event extends KeyEvent>(_event: Event) {}
  @OnKeyExpired() rest(..._events: unknown[]) {}
  @OnKeyExpired() optionalSecond(_event: KeyEvent, _extra?: number) {}
  @OnKeyExpired() protected async hidden(_event: KeyExpiredEvent) {}
  @OnKeyExpired('a:*', { durable }) async durable(_event: DurableExpiry) {}
  @OnKeyExpired('a:*', { durable }) durableWider(_event: KeyExpiredEvent) {}
  @OnKeyExpired('a:*', { durable }) durableParameterless() {}
  @OnKeyEvent(['hset', 'hdel']) list(_event: KeyEvent<'hset' | 'hdel'>) {}
  @OnKeyEvent('json.set') ofModule(_event: KeyEvent<'json.set'>) {}
  @OnKeyEvent('hexpired') fieldsByName(_event: HashFieldExpiredEvent) {}
  @OnHashFieldExpired() fields(_event: HashFieldExpiredEvent) {}
  @OnKeyChanged() changed(_event: KeyEvent) {}
  @OnKeyspaceGap() gap(_gap: KeyspaceGap) {}
  @OnKeyspaceGap() gapParameterless() {}

  @OnKeySet()
  @OnKeyDeleted()
  @OnKeyEvicted()
  stacked(_event: KeyEvent<'set' | 'del' | 'evicted'>) {}
}

export class Wrong {
  // @ts-expect-error That is the schema's input, not its output.
  @OnKeyExpired('a:*', typed) zod(_event: DurableExpiry<{ total: string }>) {}
  // @ts-expect-error The note may be absent.
  @OnKeyExpired('a:*', typed) optional(_event: DurableExpiry<{ note: string }>) {}
  // @ts-expect-error The schema has no such field.
  @OnKeyExpired('a:*', byValibot) valibot(_event: DurableExpiry<{ id: string }>) {}
  // @ts-expect-error Nothing has validated it.
  @OnKeyExpired('a:*', { durable }) noSchema(_event: DurableExpiry<Order>) {}
  // @ts-expect-error Nothing has validated it.
  @OnKeyExpiring('a:*', { beforeMs: 1, durable }) noReminderSchema(
    _event: DurableReminder<Order>,
  ) {}
  // @ts-expect-error Naming the type validates nothing.
  @OnKeyExpired<Order>('a:*', { durable }) named(_event: DurableExpiry<Order>) {}
  // @ts-expect-error A reminder is no expiry.
  @OnKeyExpiring('a:*', { beforeMs: 1, durable }) reminder(_event: DurableExpiry) {}
  // @ts-expect-error It needs beforeMs.
  @OnKeyExpiring('a:*', { durable }) noBefore() {}
  // @ts-expect-error The key is not the event.
  @OnKeyExpired() key(_key: string) {}
  // @ts-expect-error Only a durable handler gets a value.
  @OnKeyExpired('a:*') notDurable(_event: DurableExpiry) {}
  // @ts-expect-error Other options do not make it durable.
  @OnKeyExpired('a:*', { concurrency: 1 }) stillNotDurable(_event: DurableExpiry) {}
  // @ts-expect-error A durable handler gets no gap.
  @OnKeyExpired('a:*', { durable }) durableGap(_gap: KeyspaceGap) {}
  // @ts-expect-error Another event.
  @OnKeyEvicted() evicted(_event: KeyExpiredEvent) {}
  // @ts-expect-error Another event.
  @OnHashFieldExpired() fields(_event: KeyExpiredEvent) {}
  // @ts-expect-error It gets `hdel` too.
  @OnKeyEvent(['hset', 'hdel']) narrow(_event: KeyEvent<'hset'>) {}
  // @ts-expect-error It gets every change.
  @OnKeyChanged() changed(_event: KeyEvent<'set'>) {}
  // @ts-expect-error A gap has no key.
  @OnKeyspaceGap() gap(_event: KeyEvent) {}
  // @ts-expect-error Nothing fills the second parameter.
  @OnKeySet() two(_event: KeyEvent, _value: string) {}
  // @ts-expect-error No such event.
  @OnKeyEvent('expird') misspelt() {}
  // @ts-expect-error No such event.
  @OnKeyEvent(['hset', 'hd']) halfTyped() {}
  // @ts-expect-error Only expiries can be durable.
  @OnKeyDeleted('a:*', { durable }) durableDeletion() {}
  // @ts-expect-error A durable group needs a pattern.
  @OnKeyExpired(undefined, { durable }) noPattern() {}
  // @ts-expect-error A durable group needs a name.
  @OnKeyExpired('a:*', { durable: {} }) noGroup() {}
}
