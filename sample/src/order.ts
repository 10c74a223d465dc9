/** How an order ended. A closed one names the items that went back on the shelf. */
export type Outcome =
  { status: 'paid' } | { status: 'closed'; released: string[]; dueAt: string; closedAt: string };

export type Order = { id: string; items: string[] } & (Outcome | { status: 'unpaid' });
