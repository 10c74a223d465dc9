import { isDeepStrictEqual } from 'node:util';
import { show } from '../core/errors.js';
import { invalid, parse, text } from '../core/validation.js';
import { connectionOf, type Declaration, DECLARATIONS } from './decorators.js';
import type { FoundMethod } from './discovery.js';

const nameSchema = text(/^\P{C}{1,200}$/u, '1 to 200 printable characters');

/** The handlers of one connection that were given to `register()`. */
export class Registrations {
  /** Nest runs `onModuleInit` a second time in some apps, which repeats the calls. */
  phase: 'open' | 'repeating' | 'closed' = 'open';
  private readonly byName = new Map<string, { method: FoundMethod; handle: unknown }>();

  constructor(private readonly connection: string | undefined) {}

  get count(): number {
    return this.byName.size;
  }

  get methods(): FoundMethod[] {
    return [...this.byName.values()].map(({ method }) => method);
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
    if (this.phase === 'open') {
      if (earlier) throw invalid(subject, 'that name is taken; give each handler its own');
      this.byName.set(name, { method, handle });
      return;
    }
    // A hook that runs again makes its functions and schemas anew.
    const formOf = this.phase === 'repeating' ? textOf : (value: unknown) => value;
    const isSame = (one: unknown, other: unknown) => isDeepStrictEqual(formOf(one), formOf(other));
    const isRepeat =
      earlier &&
      isSame(earlier.handle, handle) &&
      isSame(earlier.method.declarations, method.declarations);
    if (!isRepeat) {
      throw invalid(subject, 'it is too late; call it in a constructor or in onModuleInit()');
    }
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
  return { name, declarations, nestEvents: [], call: (event) => value(event) };
}

function textOf(value: unknown): string {
  return JSON.stringify(value, (name, member) =>
    name === 'schema' ? !!member : typeof member === 'function' ? String(member) : member,
  );
}
