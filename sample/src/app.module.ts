import { type MiddlewareConsumer, Module, type NestModule } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { KeyspaceNotificationsModule } from 'nestjs-keyspace-notifications';
import { CACHE_URL, REDIS_URL } from './config.js';
import { correlateCall, correlateRequest } from './correlation.js';
import { CouponsController } from './coupons.controller.js';
import { CouponsService } from './coupons.service.js';
import { Database } from './database.js';
import { HealthController } from './health.controller.js';
import { HomeController } from './home.controller.js';
import { KeyspaceErrorFilter } from './keyspace-error.filter.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';
import { PageCache } from './page-cache.js';
import { SupportController } from './support.controller.js';

@Module({
  imports: [
    KeyspaceNotificationsModule.forRoot({ connection: REDIS_URL, around: correlateCall }),
    KeyspaceNotificationsModule.forRoot({
      name: 'cache',
      connection: CACHE_URL,
      around: correlateCall,
    }),
    TerminusModule,
  ],
  controllers: [
    OrdersController,
    SupportController,
    CouponsController,
    HomeController,
    HealthController,
  ],
  providers: [
    OrdersService,
    CouponsService,
    Database,
    PageCache,
    { provide: APP_FILTER, useClass: KeyspaceErrorFilter },
  ],
})
export class AppModule implements NestModule {
  configure(consumer: MiddlewareConsumer): void {
    consumer.apply(correlateRequest).forRoutes(OrdersController);
  }
}
