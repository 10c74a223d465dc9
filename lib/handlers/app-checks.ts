// Checks of the app's handlers that concern all of its connections together.
import { show } from '../core/errors.js';
import { isEventType } from '../core/event-types.js';
import { invalid } from '../core/validation.js';
import { connectionOf } from './decorators.js';
import { type Discovery, type FoundMethod, providedTwice } from './discovery.js';

type Names = readonly (string | undefined)[];

/** Throws if two imports of the module have the same name, or none. */
export function checkNames(names: Names): void {
  for (const name of names) {
    const times = names.filter((other) => other === name).length;
    if (times === 1) continue;
    const how = name ? `with the name ${show(name)}` : 'without a name';
    const fix = 'import it once, in the root module, or give each server its own `name`';
    throw invalid('KeyspaceNotificationsModule', `it is imported ${times} times ${how}; ${fix}`);
  }
}

/** Throws if a decorator picks a connection that the app does not have. */
export function checkConnections(methods: readonly FoundMethod[], names: Names): void {
  for (const { name, declarations } of methods) {
    for (const connection of declarations.map(connectionOf)) {
      if (!names.includes(connection as string)) throw unknownConnection(name, connection, names);
    }
  }
}

export function unknownConnection(subject: string, connection: unknown, names: Names): Error {
  const choices = names.map((known) => (known ? show(known) : 'none')).join(' or ');
  if (connection === undefined) {
    return invalid(subject, `every connection has a name; pass ${choices} as \`connection\``);
  }
  // The module's option of the same name takes a URL, which may hold a password.
  if (/[/@]/.test(show(connection))) {
    return invalid(subject, `\`connection\` takes a name, not an address; pass ${choices}`);
  }
  const fix = `pass ${choices}, or import forRoot() with that \`name\``;
  return invalid(subject, `no connection is named ${show(connection)}; ${fix}`);
}

/** A sentence for each handler that runs twice, or perhaps never. */
export function handlerWarnings(discovery: Discovery, names: Names): string[] {
  const methods = discovery.methods();
  return [
    ...repeated(methods),
    ...deafListeners(methods, names, !!discovery.appEmitter()),
    ...hiddenByFactory(discovery),
  ];
}

function repeated(methods: readonly FoundMethod[]): string[] {
  const handlers = methods.filter(({ declarations }) => declarations.length > 0);
  return handlers.flatMap((method, index) =>
    handlers.slice(0, index).flatMap((earlier) => {
      // Under two tokens of one module, the two are meant to be different objects.
      const cause =
        method.origin?.module !== earlier.origin?.module && providedTwice(method, earlier);
      return cause ? `${method.name} is called twice for each event, as ${cause}` : [];
    }),
  );
}

/** No error, because the app may emit such an event itself. */
function deafListeners(
  methods: readonly FoundMethod[],
  names: Names,
  hasEmitter: boolean,
): string[] {
  return methods.flatMap(({ name, nestEvents }) =>
    nestEvents.flatMap((event) => {
      const [, connection, type] = /^(?:([\w-]+)\.)?keyspace\.(.+)$/.exec(event) ?? [];
      if (type && !hasEmitter) {
        return `${name} listens to ${show(event)}, which needs EventEmitterModule.forRoot()`;
      }
      if (!type || !isEventType(type) || names.includes(connection)) return [];
      const cause = connection ? `none is named ${show(connection)}` : 'all have a name';
      return `${name} listens to ${show(event)}, which no connection emits: ${cause}`;
    }),
  );
}

function hiddenByFactory(discovery: Discovery): string[] {
  const { factories, classes } = discovery.unresolved();
  if (factories.length === 0 || classes.length === 0) return [];
  const tokens = factories.map((token) => (typeof token === 'function' ? token.name : token));
  return [
    `The handlers of ${classes.join(', ')} are not called, as no provider is known to make them. ` +
      `If one of the scoped factories ${show(tokens)} does, give it that class as its token`,
  ];
}
