import {
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { show } from '../core/errors.js';
import { invalid } from '../core/validation.js';
import { checkConnections, handlerWarnings } from '../handlers/app-checks.js';
import { Discovery } from '../handlers/discovery.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';
import { IMPORT, type ModuleImport, withName } from './tokens.js';

/**
 * Follows Nest's hooks for all of the app's connections at once, so that they boot, fail and drain
 * together. Each import of the module has one of these, and only the first acts.
 */
@Injectable()
export class AppLifecycle
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  private readonly names: (string | undefined)[];
  private readonly isFirst: boolean;
  private booting: Promise<void> | undefined;
  private repeatedListeners: (() => void)[] = [];

  constructor(
    @Inject(IMPORT) own: ModuleImport,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {
    const imports = discovery.instancesOf<ModuleImport>(IMPORT);
    this.names = imports.map(({ name }) => name);
    this.isFirst = imports[0] === own;
    const times = this.names.filter((name) => name === own.name).length;
    if (times === 1) return;
    const how = own.name ? `with the name ${show(own.name)}` : 'without a name';
    const fix = 'import it once, in the root module, or give each server its own `name`';
    throw invalid('KeyspaceNotificationsModule', `it is imported ${times} times ${how}; ${fix}`);
  }

  /** The module's hooks run after those of all other modules. */
  onModuleInit(): void {
    for (const { registrations } of this.connections()) registrations.close();
    if (!this.booting) return;
    // The hooks run a second time, as for a microservice of Nest 11 or an app made from a testing
    // module that has booted. `EventEmitterModule` is about to attach each `@OnEvent` again.
    this.repeatedListeners = this.connections().map(({ reporter }) =>
      reporter.nestEvents.checkpoint(),
    );
  }

  onApplicationBootstrap(): Promise<void> {
    for (const remove of this.repeatedListeners.splice(0)) remove();
    return (this.booting ??= this.boot());
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all(this.connections().map((connection) => connection.stop()));
  }

  async onApplicationShutdown(): Promise<void> {
    // A handler of one connection may write to another until it has finished.
    await this.onModuleDestroy();
    await Promise.all(this.connections().map((connection) => connection.close()));
  }

  private connections(): ConnectionLifecycle[] {
    return this.isFirst ? this.discovery.instancesOf(ConnectionLifecycle) : [];
  }

  private async boot(): Promise<void> {
    if (!this.isFirst) return;
    const { discovery, names } = this;
    const connections = this.connections();
    try {
      checkConnections(discovery.methods(), names);
      await Promise.all(
        connections.map((connection) =>
          connection.start().catch((error) => Promise.reject(withName(error, connection.name))),
        ),
      );
    } catch (error) {
      // Nest does not shut down an app that failed to boot.
      await this.onApplicationShutdown();
      throw error;
    }
    for (const line of handlerWarnings(discovery, names)) connections[0].reporter.warnOnce(line);
  }
}
