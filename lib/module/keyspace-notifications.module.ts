import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Inject,
  Module,
} from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { ENGINE_FACTORY, type EngineFactory, MODULE_OPTIONS } from '../engine/engine.js';
import { Discovery } from '../handlers/discovery.js';
import { DurableGroups } from './durable-groups.js';
import { ExpiringKeys } from './expiring-keys.js';
import { KeyspaceHealth } from './keyspace-health.js';
import { KeyspaceSubscriber } from './keyspace-subscriber.js';
import type { KeyspaceNotificationsOptions } from '../engine/options.js';
import { RedisEngine } from '../engine/redis-engine.js';
import { Runtime } from './runtime.js';
import { invalid } from '../core/validation.js';

/** The options of `forRootAsync()`: `useFactory`, or a class with a `create()` method. */
export type KeyspaceNotificationsAsyncOptions =
  ConfigurableModuleAsyncOptions<KeyspaceNotificationsOptions>;

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<KeyspaceNotificationsOptions>({
  optionsInjectionToken: MODULE_OPTIONS,
})
  .setClassMethodName('forRoot')
  .build();

const createEngine: EngineFactory = (context) => new RedisEngine(context);
const services = [KeyspaceSubscriber, KeyspaceHealth, ExpiringKeys, DurableGroups];

/** Import it once, in the root module. Its services can be injected everywhere. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [{ provide: ENGINE_FACTORY, useValue: createEngine }, Discovery, Runtime, ...services],
  exports: services,
})
export class KeyspaceNotificationsModule extends ConfigurableModuleClass {
  /** @internal */
  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    super();
    const own = [...modules.values()].filter(({ metatype }) => metatype === new.target);
    if (own.length > 1) {
      const fix = 'import it once, in the root module, or each handler would run for each';
      throw invalid(new.target.name, `it is imported ${own.length} times; ${fix}`);
    }
    // Nest has no public way to say "boot last, and stop first, while the app's providers are open".
    own[0].distance = -1;
  }

  /** Connects at boot, and runs the app's decorated handlers. */
  static override forRoot = (options: KeyspaceNotificationsOptions = {}): DynamicModule =>
    super.forRoot(options);

  /** As `forRoot()`, with options that come from other providers. */
  static override forRootAsync = (options: KeyspaceNotificationsAsyncOptions): DynamicModule =>
    super.forRootAsync(options);
}
