import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { Logger } from '@nestjs/common';
import type { Around } from 'nestjs-keyspace-notifications';

const storage = new AsyncLocalStorage<string>();
const logger = new Logger('Shop');

/** The id of the request or the handler call that is running. */
export function correlationId(): string {
  return storage.getStore() ?? 'none';
}

export function log(message: string): void {
  logger.log(`[${correlationId()}] ${message}`);
}

/** Middleware: a request takes its id from a header, or gets a new one. */
export function correlateRequest(request: IncomingMessage, _: unknown, next: () => void): void {
  const given = request.headers['x-correlation-id'];
  storage.run(
    typeof given === 'string' && /^[\w-]{1,64}$/.test(given) ? given : randomUUID(),
    next,
  );
}

/** A call starts with no context. That of an order takes the id which was stored with the order. */
export const correlateCall: Around = ({ handler, event }, next) => {
  const data = 'data' in event ? (event.data as { correlationId?: string } | undefined) : undefined;
  return storage.run(data?.correlationId ?? randomUUID(), async () => {
    try {
      return await next();
    } catch (error) {
      log(`${handler} did not succeed`);
      // Throwing is what has a durable group try again.
      throw error;
    }
  });
};
