import { Controller, Get, NotFoundException, Param } from '@nestjs/common';
import { CouponsService } from './coupons.service.js';

@Controller('coupons')
export class CouponsController {
  constructor(private readonly coupons: CouponsService) {}

  @Get(':code')
  async find(@Param('code') code: string): Promise<{ code: string; percent: number }> {
    const percent = await this.coupons.discount(code);
    if (percent === undefined) throw new NotFoundException('No such coupon');
    return { code, percent };
  }
}
