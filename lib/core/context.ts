import { AsyncResource } from 'node:async_hooks';
import { MessageChannel } from 'node:worker_threads';

// These are made when the package is imported, which is before any request and any app's boot.
const ORIGIN = new AsyncResource('KeyspaceOrigin');
const { port1: receiver, port2: sender } = new MessageChannel();

const detached: (() => void)[] = [];

const createContext = () => new AsyncResource('KeyspaceCall');

/**
 * Runs the function in an async context of its own, which has none of the caller's
 * `AsyncLocalStorage` stores. Each call gets a new one, since `enterWith()` changes the context
 * that it runs in.
 */
export function inFreshContext<Result>(run: () => Result): Result {
  return ORIGIN.runInAsyncScope(createContext).runInAsyncScope(run);
}

/**
 * Runs the task soon, on an empty stack that no caller has scheduled. cls-hooked keeps its context
 * beside Node's, and passes it on through `inFreshContext`, timers and promises, but not this way.
 */
export function detach(task: () => void): void {
  if (detached.push(task) > 1) return;
  // A port keeps the process alive only while it has a listener.
  receiver.once('message', () => {
    for (const run of detached.splice(0)) run();
  });
  sender.postMessage(0);
}
