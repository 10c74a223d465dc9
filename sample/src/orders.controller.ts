import {
  BadRequestException,
  Body,
  Controller,
  DefaultValuePipe,
  Get,
  HttpCode,
  Param,
  ParseIntPipe,
  Post,
} from '@nestjs/common';
import type { Order } from './order.js';
import { OrdersService } from './orders.service.js';

const HALF_AN_HOUR_MS = 30 * 60_000;

const PayWithinMs = () => Body('payWithinMs', new DefaultValuePipe(HALF_AN_HOUR_MS), ParseIntPipe);

@Controller('orders')
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post()
  create(@Body('items') items: unknown, @PayWithinMs() payWithinMs: number): Promise<Order> {
    if (!Array.isArray(items) || !items.every((item) => typeof item === 'string')) {
      throw new BadRequestException('items must be a list of strings');
    }
    return this.orders.create(items, payWithinMs);
  }

  @Post(':id/pay')
  @HttpCode(200)
  pay(@Param('id') id: string): Promise<Order> {
    return this.orders.pay(id);
  }

  @Post(':id/extend')
  @HttpCode(200)
  extend(@Param('id') id: string, @PayWithinMs() payWithinMs: number): Promise<Order> {
    return this.orders.extend(id, payWithinMs);
  }

  @Get(':id')
  find(@Param('id') id: string): Promise<Order> {
    return this.orders.find(id);
  }
}
