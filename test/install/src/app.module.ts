import { Module } from '@nestjs/common';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { KeyspaceNotificationsModule } from 'nestjs-keyspace-notifications';
import { Shop } from './shop.js';

export function redisUrl(): string {
  if (!process.env.REDIS_URL) throw new Error('Set REDIS_URL.');
  return process.env.REDIS_URL;
}

@Module({
  imports: [
    EventEmitterModule.forRoot(),
    KeyspaceNotificationsModule.forRootAsync({ useFactory: () => ({ connection: redisUrl() }) }),
  ],
  providers: [Shop],
})
export class AppModule {}
