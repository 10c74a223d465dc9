import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { KeyEvent } from '../core/events.js';
import type { KeyspaceStatus } from '../core/keyspace-status.js';
import type { HandlerDecorator, Taking } from '../handlers/decorators.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';

/** Listens to Redis, and republishes what it hears as the Nest events `keyspace.<type>`. */
@Injectable()
export class KeyspaceSubscriber {
  /**
   * The republished events: those that some handler wants. An observer that subscribes before boot
   * ends counts as a handler for all that the server sends.
   */
  readonly events$: Observable<KeyEvent>;

  /** @internal */
  constructor(@Inject(ConnectionLifecycle) private readonly connection: ConnectionLifecycle) {
    this.events$ = connection.dispatcher.events$;
  }

  /**
   * Adds a handler whose pattern or options are known only at run time, as in
   * `register('close-acme', OnKeyExpired(pattern, options), handle)`. Call it in a constructor or
   * in `onModuleInit()`; later it throws.
   * @param name Stands for `Class.method` in logs, errors and the status.
   */
  register<Event, Handle extends (event: Event) => unknown>(
    name: string,
    decorator: HandlerDecorator<Event>,
    handle: Handle & Taking<Event, Handle>,
  ): void {
    this.connection.registrations.add(name, decorator, handle);
  }

  /** What the module can hear and has to do, without asking Redis. */
  status(): KeyspaceStatus {
    return this.connection.snapshot();
  }

  /**
   * Stops listening for good and lets the handlers finish, for `shutdownTimeoutMs` at most.
   * `ExpiringKeys` keeps working. Closing the app calls it.
   */
  stop(): Promise<void> {
    return this.connection.stop();
  }
}
