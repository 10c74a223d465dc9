import type { InjectionToken } from '@nestjs/common';
import { KeyspaceError, show } from '../core/errors.js';

/** One call of `forRoot()` or `forRootAsync()`, known before any options have been made. */
export interface ModuleImport {
  name: string | undefined;
}

export const IMPORT = Symbol('import');
export const RESOLVED_OPTIONS = Symbol('resolved options');

/**
 * The token under which a named connection provides one of the module's services, as in
 * `@Inject(getKeyspaceToken(ExpiringKeys, 'cache'))`. Without a name it is the class itself.
 */
export function getKeyspaceToken<Service>(
  service: abstract new (...args: never[]) => Service,
  name?: string,
): InjectionToken<Service> {
  return name === undefined ? service : `${service.name} of the keyspace connection ${show(name)}`;
}

/** The error, whose message now says which connection it concerns. */
export function withName(error: unknown, name: string | undefined): unknown {
  if (!name || !(error instanceof KeyspaceError)) return error;
  return new KeyspaceError(error.code, `Connection ${show(name)}: ${error.message}`, error.cause);
}
