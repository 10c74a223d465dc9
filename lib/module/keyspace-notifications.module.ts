import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Global,
  Inject,
  Module,
  Optional,
  type Provider,
} from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { show } from '../core/errors.js';
import { connectionName, invalid, parse } from '../core/validation.js';
import { ENGINE_FACTORY, type EngineFactory, MODULE_OPTIONS } from '../engine/engine.js';
import {
  type KeyspaceNotificationsOptions,
  type ResolvedOptions,
  resolveOptions,
} from '../engine/options.js';
import { RedisEngine } from '../engine/redis-engine.js';
import { Discovery } from '../handlers/discovery.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';
import { DurableGroups } from './durable-groups.js';
import { ExpiringKeys } from './expiring-keys.js';
import { KeyspaceHealth } from './keyspace-health.js';
import { KeyspaceHooksModule } from './keyspace-hooks.module.js';
import { KeyspaceSubscriber } from './keyspace-subscriber.js';
import {
  getKeyspaceToken,
  IMPORT,
  type ModuleImport,
  RESOLVED_OPTIONS,
  withName,
} from './tokens.js';

/**
 * The options of `forRootAsync()`: `useFactory`, or a class with a `create()` method. `name` stands
 * beside them, because Nest needs it before they run.
 */
export type KeyspaceNotificationsAsyncOptions =
  ConfigurableModuleAsyncOptions<KeyspaceNotificationsOptions> &
    Pick<KeyspaceNotificationsOptions, 'name'>;

const SUBJECT = 'KeyspaceNotificationsModule';

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<KeyspaceNotificationsOptions>({
  optionsInjectionToken: MODULE_OPTIONS,
})
  .setClassMethodName('forRoot')
  .build();

const createEngine: EngineFactory = (context) => new RedisEngine(context);

/** Import it in the root module, once for each server. Its services can be injected everywhere. */
@Global()
@Module({ imports: [DiscoveryModule, KeyspaceHooksModule] })
export class KeyspaceNotificationsModule extends ConfigurableModuleClass {
  /** @internal */
  constructor(@Optional() @Inject(IMPORT) own?: ModuleImport) {
    super();
    if (!own) throw invalid(SUBJECT, 'it is imported bare; import it once, with forRoot()');
  }

  /** Connects at boot, and runs the app's decorated handlers. */
  static override forRoot = (options: KeyspaceNotificationsOptions = {}): DynamicModule =>
    withConnection(super.forRoot(options), options?.name);

  /** As `forRoot()`, with options that come from other providers. */
  static override forRootAsync = (options: KeyspaceNotificationsAsyncOptions): DynamicModule =>
    withConnection(super.forRootAsync(options), options.name);
}

/** Adds the parts of one connection to a module that provides its options. */
function withConnection(module: DynamicModule, name: string | undefined): DynamicModule {
  parse(connectionName, name, SUBJECT, 'name');
  const services = [
    { provide: getKeyspaceToken(KeyspaceSubscriber, name), useClass: KeyspaceSubscriber },
    { provide: getKeyspaceToken(ExpiringKeys, name), useClass: ExpiringKeys },
    { provide: getKeyspaceToken(DurableGroups, name), useClass: DurableGroups },
    {
      provide: getKeyspaceToken(KeyspaceHealth, name),
      inject: [getKeyspaceToken(KeyspaceSubscriber, name)],
      useFactory: (subscriber: KeyspaceSubscriber) => new KeyspaceHealth(subscriber),
    },
  ];
  const parts: Provider[] = [
    { provide: IMPORT, useValue: { name } satisfies ModuleImport },
    { provide: ENGINE_FACTORY, useValue: createEngine },
    {
      provide: RESOLVED_OPTIONS,
      inject: [{ token: MODULE_OPTIONS, optional: true }, Discovery],
      useFactory: (options: KeyspaceNotificationsOptions, discovery: Discovery) =>
        optionsOf(options, name, discovery.instancesOf(IMPORT).length),
    },
    Discovery,
    ConnectionLifecycle,
  ];
  return {
    ...module,
    providers: [...(module.providers ?? []), ...parts, ...services],
    exports: services.map(({ provide }) => provide),
  };
}

function optionsOf(
  given: KeyspaceNotificationsOptions,
  name: string | undefined,
  connections: number,
): ResolvedOptions {
  try {
    const options = resolveOptions(given);
    if (options.name !== undefined && options.name !== name) {
      const fix = 'pass `name` to forRootAsync() itself, beside useFactory or useClass';
      throw invalid(SUBJECT, `the name ${show(options.name)} comes too late; ${fix}`);
    }
    // The default is a share of the one heap that all connections have.
    const memoryBudgetBytes =
      given.memoryBudgetBytes ?? Math.floor(options.memoryBudgetBytes / connections);
    return { ...options, name, memoryBudgetBytes };
  } catch (error) {
    throw withName(error, name);
  }
}
