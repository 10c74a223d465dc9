import {
  type DurableExpiry,
  type HashFieldExpiredEvent,
  type KeyEvent,
  type KeyExpiredEvent,
  type KeyspaceGap,
  OnHashFieldExpired,
  OnKeyChanged,
  OnKeyDeleted,
  OnKeyEvent,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';

const durable = { group: 'orders' };

export class Right {
  @OnKeyExpired('a:*') exact(_event: KeyExpiredEvent) {}
  @OnKeyExpired() wider(_event: KeyEvent) {}
  @OnKeyExpired(['a:*', 'b:*']) part(_event: { key: string }) {}
  @OnKeyExpired() parameterless() {}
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
