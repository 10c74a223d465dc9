import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { KeyspaceNotificationsModule } from 'nestjs-keyspace-notifications';
import { REDIS_URL } from './config.js';
import { CouponsController } from './coupons.controller.js';
import { CouponsService } from './coupons.service.js';
import { Database } from './database.js';
import { HealthController } from './health.controller.js';
import { KeyspaceErrorFilter } from './keyspace-error.filter.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';

@Module({
  imports: [KeyspaceNotificationsModule.forRoot({ connection: REDIS_URL }), TerminusModule],
  controllers: [OrdersController, CouponsController, HealthController],
  providers: [
    OrdersService,
    CouponsService,
    Database,
    { provide: APP_FILTER, useClass: KeyspaceErrorFilter },
  ],
})
export class AppModule {}
