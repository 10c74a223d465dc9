import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { KeyspaceError, show } from '../core/errors.js';
import { checkConnections, checkNames, handlerWarnings } from '../handlers/app-checks.js';
import { Discovery } from '../handlers/discovery.js';
import { bootLast, trackInit } from '../handlers/nest-internals.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';
import { IMPORT, type ModuleImport, withName } from './tokens.js';

/** For how long after its creation an app may take to begin its initialization. */
const INIT_MS = 10_000;

/**
 * Follows Nest's hooks for all of the app's connections at once, so that they boot, fail and drain
 * together. It is a module of its own because Nest starts global modules first, and handlers must
 * start last.
 */
@Module({ imports: [DiscoveryModule], providers: [Discovery] })
export class KeyspaceHooksModule
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  private readonly names: (string | undefined)[];
  private readonly uninitialized: Set<{ name: string }>;
  private readonly initTimer = setTimeout(() => this.warnOfNoInit(), INIT_MS).unref();
  private booting: Promise<void> | undefined;
  private repeatedListeners: (() => void)[] = [];

  constructor(
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {
    this.names = discovery.instancesOf<ModuleImport>(IMPORT).map(({ name }) => name);
    checkNames(this.names);
    bootLast(modules, KeyspaceHooksModule);
    this.uninitialized = trackInit(modules, () => this.onAnyModuleInit());
  }

  async onModuleInit(): Promise<void> {
    await this.closeOnFailure(() => this.checkOrder());
    for (const { registrations } of this.connections) registrations.phase = 'closed';
    if (!this.booting) return;
    // The hooks run a second time, as for a microservice of Nest 11 or an app made from a testing
    // module that has booted. `EventEmitterModule` is about to attach each `@OnEvent` again.
    this.repeatedListeners = this.connections.map(({ nestEvents }) =>
      nestEvents.rememberListeners(),
    );
  }

  onApplicationBootstrap(): Promise<void> {
    for (const remove of this.repeatedListeners.splice(0)) remove();
    return (this.booting ??= this.closeOnFailure(() => this.boot()));
  }

  async onModuleDestroy(): Promise<void> {
    clearTimeout(this.initTimer);
    await Promise.all(this.connections.map((connection) => connection.stop()));
  }

  async onApplicationShutdown(): Promise<void> {
    // A handler of one connection may write to another until it has finished.
    await this.onModuleDestroy();
    await Promise.all(this.connections.map((connection) => connection.close()));
  }

  private get connections(): ConnectionLifecycle[] {
    return this.discovery.instancesOf(ConnectionLifecycle);
  }

  private onAnyModuleInit(): void {
    clearTimeout(this.initTimer);
    if (!this.booting) return;
    for (const { registrations } of this.connections) registrations.phase = 'repeating';
  }

  /** A hybrid app that only starts its microservices runs no hooks. */
  private warnOfNoInit(): void {
    // While the app is still being made, or if that has failed, Nest has only placeholders.
    if (!this.connections.every((connection) => connection?.status)) return;
    this.connections
      .at(0)
      ?.status.warn(
        `No keyspace handler runs, as the app has not begun to initialize in ${INIT_MS / 1000} s. ` +
          'Call app.init() or app.listen(); startAllMicroservices() alone does not',
      );
  }

  /** Nest runs all hooks in one order, and those of a shutdown in the reverse. */
  private checkOrder(): void {
    // By name, since a second copy of this package has a class of its own.
    const later = [...this.uninitialized].filter(({ name }) => name !== KeyspaceHooksModule.name);
    if (later.length === 0) return;
    throw new KeyspaceError(
      'INTERNAL',
      `This version of Nest starts ${show(later.map(({ name }) => name))} after the keyspace ` +
        'handlers, which would meet providers that are not open. ' +
        'Upgrade nestjs-keyspace-notifications, or go back to the previous version of Nest',
    );
  }

  private async boot(): Promise<void> {
    const { discovery, names, connections } = this;
    checkConnections(discovery.methods(), names);
    await Promise.all(
      connections.map((connection) =>
        connection.start().catch((error) => Promise.reject(withName(error, connection.name))),
      ),
    );
    for (const line of handlerWarnings(discovery, names)) connections[0].status.warnOnce(line);
  }

  /** Nest does not shut down an app that failed to boot. */
  private async closeOnFailure(step: () => unknown): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.onApplicationShutdown();
      throw error;
    }
  }
}
