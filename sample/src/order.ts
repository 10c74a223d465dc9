import { z } from 'zod';

export const CLOSE_ORDERS = 'close-orders';

/** A name of its own, since a cache under `order:<id>` would fire or cancel the deadline. */
export const orderKey = (id: string) => `deadline:order:${id}`;

/** The value of an unpaid order's key. */
export const PendingOrder = z.object({ items: z.array(z.string()), correlationId: z.string() });
export type PendingOrder = z.infer<typeof PendingOrder>;

/** How an order ended. A closed one names the items that went back on the shelf. */
export type Outcome =
  { status: 'paid' } | { status: 'closed'; released: string[]; dueAt: string; closedAt: string };

type Unpaid = { status: 'unpaid'; payBy?: Date; remainingMs?: number };

export type Order = { id: string; items: string[] } & (Outcome | Unpaid);
