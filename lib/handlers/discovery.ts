import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import { EventEmitter2 } from '@nestjs/event-emitter';
import { invalid } from '../core/validation.js';
import { type Declaration, DECLARATIONS, decoratedPrototypes } from './decorators.js';
import { nestEventsOf, type Provider, providersOf } from './nest-internals.js';

type Instance = Record<string, (event: unknown) => unknown>;

/** A method that has one of our decorators or `@OnEvent`, or a function given to `register()`. */
export interface FoundMethod {
  /** `Class.method`. */
  name: string;
  declarations: Declaration[];
  /** The names that it has `@OnEvent` for. */
  nestEvents: string[];
  /** Its class and the module that provides that. A registered function has neither. */
  origin?: { prototype: object; module: Provider['module'] };
  call: (event: unknown) => unknown;
}

/** Finds decorated methods among the app's providers and controllers. */
@Injectable()
export class Discovery {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(MetadataScanner) private readonly scanner: MetadataScanner,
  ) {}

  /** The token's instance in each module that provides it. */
  instancesOf<Value>(token: unknown): Value[] {
    const providers = this.discovery.getProviders().filter((provider) => provider.token === token);
    return providers.map(({ instance }) => instance as Value);
  }

  /** Never imported, only looked for: a second `EventEmitterModule` would split the app's events. */
  appEmitter(): EventEmitter2 | undefined {
    return this.instancesOf<EventEmitter2>(EventEmitter2).at(0);
  }

  methods(): FoundMethod[] {
    // One object can be provided under several tokens.
    const providers = new Map(providersOf(this.discovery).map((p) => [p.instance ?? p, p]));
    return [...providers.values()].flatMap((provider) => this.methodsOf(provider));
  }

  /**
   * Nest cannot tell what a factory returns before it has run. This gives the tokens of the
   * factories that run for each request, and the classes with handlers that no provider explains.
   */
  unresolved(): { factories: unknown[]; classes: string[] } {
    const providers = providersOf(this.discovery);
    const known = providers.map(prototypeOf).filter((prototype) => !!prototype);
    const isProvided = (decorated: object) =>
      known.some((one) => one === decorated || Object.prototype.isPrototypeOf.call(decorated, one));
    const missing = [...decoratedPrototypes].filter((prototype) => !isProvided(prototype));
    return {
      factories: providers
        .filter((p) => p.resolve && !p.instance && this.methodsOf(p).length === 0)
        .map(({ token }) => token),
      classes: [...new Set(missing.map((prototype) => prototype.constructor.name))],
    };
  }

  private methodsOf(provider: Provider): FoundMethod[] {
    const prototype = prototypeOf(provider);
    if (!prototype) return [];
    refuseStaticHandlers(prototype.constructor);
    return this.scanner.getAllMethodNames(prototype).flatMap((method) => {
      const declarations: Declaration[] =
        Reflect.getMetadata(DECLARATIONS, prototype, method) ?? [];
      // `EventEmitterModule` misses what a factory makes for each request.
      const nestEvents = provider.instance ? nestEventsOf(prototype[method]) : [];
      if (declarations.length === 0 && nestEvents.length === 0) return [];
      return {
        name: `${prototype.constructor.name}.${method}`,
        declarations,
        nestEvents,
        origin: { prototype, module: provider.module },
        call: callerOf(provider, method),
      };
    });
  }
}

/** Where a factory has not run yet, only a class as its token tells what it makes. */
function prototypeOf({ instance, token, resolve }: Provider): Instance | undefined {
  if (typeof instance === 'object') return Object.getPrototypeOf(instance) ?? undefined;
  return resolve && typeof token === 'function' ? token.prototype : undefined;
}

function refuseStaticHandlers(type: unknown): void {
  if (typeof type !== 'function') return;
  for (const name of Object.getOwnPropertyNames(type)) {
    if (!Reflect.hasOwnMetadata(DECLARATIONS, type, name)) continue;
    throw invalid(`${type.name}.${name}`, 'a handler is called on its provider; drop `static`');
  }
}

function callerOf({ instance, resolve }: Provider, method: string): FoundMethod['call'] {
  if (!resolve) return (event) => (instance as Instance)[method](event);
  return async (event) => ((await resolve(event)) as Instance)[method](event);
}

/** The cause and the fix, if the two are one method of one class that is provided twice. */
export function providedTwice(one: FoundMethod, other: FoundMethod): string | undefined {
  if (one === other || one.name !== other.name || !one.origin) return undefined;
  const { prototype, module } = one.origin;
  if (prototype !== other.origin?.prototype) return undefined;
  const { name } = prototype.constructor;
  return module === other.origin.module
    ? `${name} is provided twice by ${module.name}; make the second token an alias with useExisting`
    : `${name} is provided by both ${other.origin.module.name} and ${module.name}; ` +
        'provide it in one module, export it there, and import that module in the other';
}
