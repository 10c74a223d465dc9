import { Inject, Injectable } from '@nestjs/common';
import type { KeyspaceState } from '../core/status.js';
import { KeyspaceSubscriber } from './keyspace-subscriber.js';

/** A health indicator in the shape that `@nestjs/terminus` takes. */
@Injectable()
export class KeyspaceHealth {
  /** @internal */
  constructor(@Inject(KeyspaceSubscriber) private readonly subscriber: KeyspaceSubscriber) {}

  /** The state under that name, with its causes unless it is `up`. It does not ask Redis. */
  check<Name extends string>(
    name: Name,
  ): Record<Name, { status: KeyspaceState; message?: string }> {
    const { state, problems } = this.subscriber.status();
    const result = { status: state, ...(state !== 'up' && { message: problems.join('; ') }) };
    return { [name]: result } as Record<Name, typeof result>;
  }
}
