import { Inject, Injectable } from '@nestjs/common';
import { ContextIdFactory, DiscoveryService, MetadataScanner, ModuleRef } from '@nestjs/core';
import { EventEmitter2, OnEvent, type OnEventMetadata } from '@nestjs/event-emitter';
import { type Declaration, DECLARATIONS } from './decorators.js';
import { invalid } from '../core/validation.js';

type Wrapper = ReturnType<DiscoveryService['getProviders']>[number];
type Instance = Record<string, (event: unknown) => unknown>;

/** A method that has one of our decorators, or `@OnEvent`. */
export interface FoundMethod {
  /** `Class.method`. */
  name: string;
  declarations: Declaration[];
  /** The names that it has `@OnEvent` for. */
  nestEvents: string[];
  call: (event: unknown) => unknown;
}

/** Finds decorated methods among the app's providers and controllers. */
@Injectable()
export class Discovery {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(MetadataScanner) private readonly scanner: MetadataScanner,
  ) {}

  /** Never imported, only looked for: a second `EventEmitterModule` would split the app's events. */
  appEmitter(): EventEmitter2 | undefined {
    return this.discovery.getProviders().find(({ token }) => token === EventEmitter2)?.instance;
  }

  methods(): FoundMethod[] {
    // One object can be provided under several tokens.
    const byInstance = new Map<unknown, Wrapper>();
    for (const wrapper of [...this.discovery.getProviders(), ...this.discovery.getControllers()]) {
      const { instance, isAlias } = wrapper;
      if (instance && typeof instance === 'object' && !isAlias) byInstance.set(instance, wrapper);
    }
    return [...byInstance.values()].flatMap((wrapper) => this.methodsOf(wrapper));
  }

  private methodsOf(wrapper: Wrapper): FoundMethod[] {
    const prototype = Object.getPrototypeOf(wrapper.instance) as Instance | null;
    if (!prototype) return [];
    refuseStaticHandlers(prototype.constructor);
    const nestKey = (OnEvent('') as MethodDecorator & { KEY: string }).KEY;
    return this.scanner.getAllMethodNames(prototype).flatMap((method) => {
      const declarations: Declaration[] =
        Reflect.getMetadata(DECLARATIONS, prototype, method) ?? [];
      const listeners: OnEventMetadata[] = Reflect.getMetadata(nestKey, prototype[method]) ?? [];
      if (declarations.length === 0 && listeners.length === 0) return [];
      return {
        name: `${prototype.constructor.name}.${method}`,
        declarations,
        nestEvents: listeners.map(({ event }) => [event].flat().map(String).join('.')),
        call: callerOf(wrapper, method),
      };
    });
  }
}

function refuseStaticHandlers(type: unknown): void {
  if (typeof type !== 'function') return;
  for (const name of Object.getOwnPropertyNames(type)) {
    if (!Reflect.hasOwnMetadata(DECLARATIONS, type, name)) continue;
    throw invalid(`${type.name}.${name}`, 'a handler is called on its provider; drop `static`');
  }
}

function callerOf(wrapper: Wrapper, method: string): FoundMethod['call'] {
  if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient) {
    const instance = wrapper.instance as Instance;
    return (event) => instance[method](event);
  }
  return async (event) => {
    // The host module's own reference, since another module may use the same token.
    const moduleRef = wrapper.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
    const contextId = ContextIdFactory.create();
    moduleRef.registerRequestByContextId(event, contextId);
    const instance = await moduleRef.resolve<unknown, Instance>(wrapper.token, contextId);
    return instance[method](event);
  };
}
