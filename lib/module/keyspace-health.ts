import { Inject, Injectable } from '@nestjs/common';
import type { KeyspaceState } from '../core/keyspace-status.js';
import { KeyspaceSubscriber } from './keyspace-subscriber.js';

/** What `KeyspaceHealth.check()` reports. */
export interface HealthReport {
  /** For Terminus, whose version 11 knows only these two. A degraded module counts as `up`. */
  status: 'up' | 'down';
  /** The module's own state, which may also be `degraded`. */
  state: KeyspaceState;
  /** The causes, unless the state is `up`. */
  message?: string;
}

/** A health indicator in the shape that `@nestjs/terminus` takes. */
@Injectable()
export class KeyspaceHealth {
  /** @internal */
  constructor(@Inject(KeyspaceSubscriber) private readonly subscriber: KeyspaceSubscriber) {}

  /** The module's health under that name. It does not ask Redis. */
  check<Name extends string>(name: Name): Record<Name, HealthReport> {
    const { state, problems } = this.subscriber.status();
    const report: HealthReport = { status: state === 'down' ? 'down' : 'up', state };
    if (state !== 'up') report.message = problems.join('; ');
    return { [name]: report } as Record<Name, HealthReport>;
  }
}
