import { AsyncResource } from 'node:async_hooks';

/** Made when the package is imported, which is before any request and before any app boots. */
const ORIGIN = new AsyncResource('KeyspaceOrigin');

const createContext = () => new AsyncResource('KeyspaceCall');

/**
 * Runs the function in an async context of its own, which has none of the caller's
 * `AsyncLocalStorage` stores. Each call gets a new one, since `enterWith()` changes the context
 * that it runs in.
 */
export function inFreshContext<Result>(run: () => Result): Result {
  return ORIGIN.runInAsyncScope(createContext).runInAsyncScope(run);
}
