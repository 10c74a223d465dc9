import { isDeepStrictEqual } from 'node:util';
import { show } from '../core/errors.js';
import { invalid, parse, text } from '../core/validation.js';
import { connectionOf, type Declaration, DECLARATIONS } from './decorators.js';
import type { FoundMethod } from './discovery.js';

const nameSchema = text(/^\P{C}{1,200}$/u, '1 to 200 printable characters');

/** The handlers of one connection that were given to `register()`. */
export class Registrations {
  private readonly byName = new Map<string, FoundMethod>();
  private isOpen = true;

  constructor(private readonly connection: string | undefined) {}

  get count(): number {
    return this.byName.size;
  }

  get methods(): FoundMethod[] {
    return [...this.byName.values()];
  }

  add(name: string, decorator: unknown, handle: unknown): void {
    parse(nameSchema, name, 'KeyspaceSubscriber.register()', 'the name');
    const subject = `KeyspaceSubscriber.register(${show(name)})`;
    const method = decorate(subject, name, decorator, handle);
    for (const connection of method.declarations.map(connectionOf)) {
      if (connection === undefined || connection === this.connection) continue;
      const fix = "drop `connection`, and use that connection's KeyspaceSubscriber";
      throw invalid(subject, `the decorator names another connection; ${fix}`);
    }
    const earlier = this.byName.get(name);
    if (this.isOpen) {
      if (earlier) throw invalid(subject, 'that name is taken; give each handler its own');
      this.byName.set(name, method);
      return;
    }
    // Nest runs `onModuleInit` a second time in some apps, which repeats the call.
    if (earlier && isDeepStrictEqual(eventsOf(earlier), eventsOf(method))) return;
    throw invalid(subject, 'it is too late; call it in a constructor or in onModuleInit()');
  }

  close(): void {
    this.isOpen = false;
  }
}

/** Applies the decorator as if the function were a method. */
function decorate(subject: string, name: string, decorator: unknown, handle: unknown): FoundMethod {
  if (typeof handle !== 'function') {
    throw invalid(subject, `the handler must be a function; received ${show(handle)}`);
  }
  const target = {};
  const descriptor = { value: handle };
  if (typeof decorator === 'function') decorator(target, name, descriptor);
  const declarations: Declaration[] | undefined = Reflect.getMetadata(DECLARATIONS, target, name);
  if (!declarations) {
    throw invalid(subject, "the decorator must be one of this package, as in OnKeyExpired('a:*')");
  }
  const { value } = descriptor;
  return { name, declarations, nestEvents: [], isSeenByNest: false, call: (event) => value(event) };
}

function eventsOf({ declarations }: FoundMethod): unknown[] {
  return declarations.map(({ on, pattern }) => [on, pattern]);
}
