import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { KeyEvent } from '../core/events.js';
import type { KeyspaceStatus } from '../core/status.js';
import { Runtime } from './runtime.js';

/** Listens to Redis, and republishes what it hears as the Nest events `keyspace.<type>`. */
@Injectable()
export class KeyspaceSubscriber {
  /**
   * The republished events: those that some handler wants. An observer that subscribes before boot
   * ends counts as a handler for all that the server sends.
   */
  readonly events$: Observable<KeyEvent>;

  /** @internal */
  constructor(@Inject(Runtime) private readonly runtime: Runtime) {
    this.events$ = runtime.invoker.observable(runtime.reporter.publisher.stream);
  }

  /** What the module can hear and has to do, without asking Redis. */
  status(): KeyspaceStatus {
    return this.runtime.monitor.status();
  }

  /**
   * Stops listening for good and lets the handlers finish, for 10 s at most. `ExpiringKeys` keeps
   * working. Closing the app calls it.
   */
  stop(): Promise<void> {
    return this.runtime.stop();
  }
}
