// The only file that relies on members which Nest and its event emitter do not document.
import type { Type } from '@nestjs/common';
import {
  ContextIdFactory,
  type DiscoveryService,
  INQUIRER,
  ModuleRef,
  type ModulesContainer,
  REQUEST,
} from '@nestjs/core';
import { type EventEmitter2, OnEvent, type OnEventMetadata } from '@nestjs/event-emitter';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];

/** A provider or a controller. */
export interface Provider {
  token: unknown;
  /** The module that provides it. Two dynamic modules of one class are two objects. */
  module: { name: string };
  /** Absent where a factory makes it anew for each request. */
  instance: unknown;
  /** Present where Nest builds it anew for each event. */
  resolve?: (event: unknown) => Promise<unknown>;
}

/** The app's providers and controllers, without aliases and without Nest's own placeholders. */
export function providersOf(discovery: DiscoveryService): Provider[] {
  return [...discovery.getProviders(), ...discovery.getControllers()]
    .filter(({ isAlias, token }) => !isAlias && token !== REQUEST && token !== INQUIRER)
    .map((wrapper) => {
      const isShared = wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
      return {
        token: wrapper.token,
        module: wrapper.host!,
        instance: wrapper.instance ?? undefined,
        resolve: isShared ? undefined : (event) => resolveFor(event, wrapper),
      };
    });
}

function resolveFor(event: unknown, wrapper: Wrapper): Promise<unknown> {
  // The host module's own reference, since another module may use the same token.
  const moduleRef = wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
  // A `ContextIdStrategy` gets the event in the same shape as from `@OnEvent`.
  const contextId = wrapper.isDependencyTreeStatic()
    ? ContextIdFactory.create()
    : ContextIdFactory.getByRequest({ payload: event });
  const request = wrapper.isDependencyTreeDurable() ? (contextId.payload ?? event) : event;
  moduleRef.registerRequestByContextId(request, contextId);
  return moduleRef.resolve(wrapper.token, contextId);
}

/**
 * Nest has no public way to say "boot last, and stop first". This holds only for a module that is
 * not global, and from which no global module injects.
 */
export function bootLast(modules: ModulesContainer, type: Type): void {
  for (const module of modules.values()) if (module.metatype === type) module.distance = -1;
}

/**
 * Gives the modules that Nest has not begun to initialize, and keeps that set up to date. It calls
 * `onInit` for each. Every module provides a `ModuleRef`, so a hook on that runs with the module's own.
 */
export function trackInit(modules: ModulesContainer, onInit: () => void): Set<{ name: string }> {
  const pending = new Set(modules.values());
  for (const module of pending) {
    const onModuleInit = () => {
      pending.delete(module);
      onInit();
    };
    Object.assign(module.getProviderByKey(ModuleRef).instance, { onModuleInit });
  }
  return pending;
}

/** The names that the method has `@OnEvent` for. */
export function nestEventsOf(method: object): string[] {
  const { KEY } = OnEvent('') as MethodDecorator & { KEY: string };
  const listeners: OnEventMetadata[] = Reflect.getMetadata(KEY, method) ?? [];
  return listeners.map(({ event }) => [event].flat().map(String).join('.'));
}

/** Whether `keyspace.*` matches `keyspace.expired` on this emitter. */
export function hasWildcards(emitter: EventEmitter2): boolean {
  const { wildcard, delimiter } = emitter as { wildcard?: boolean; delimiter?: string };
  return !!wildcard && delimiter === '.';
}
