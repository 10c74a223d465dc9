import { Controller, Get, Param, Query } from '@nestjs/common';
import { DurableGroups, type EntryPage, type EntryState } from 'nestjs-keyspace-notifications';
import { CLOSE_ORDERS, orderKey } from './order.js';

/** For the shop's staff. It shows errors, so a real shop puts a guard on it. */
@Controller('support/orders')
export class SupportController {
  constructor(private readonly groups: DurableGroups) {}

  /** `entries()` refuses a wrong state or cursor, and the error filter makes that a 400. */
  @Get()
  list(@Query('state') state?: EntryState, @Query('cursor') cursor?: string): Promise<EntryPage> {
    return this.groups.entries(CLOSE_ORDERS, { state, cursor });
  }

  /** Why an order is not closed yet. One that is paid or closed has no entry. */
  @Get(':id')
  find(@Param('id') id: string): Promise<EntryPage> {
    return this.groups.entries(CLOSE_ORDERS, { key: orderKey(id) });
  }
}
