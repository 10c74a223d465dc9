import { Injectable, Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';
import { CACHE_URL } from './config.js';

/** Rendered pages, on the cache server. */
@Injectable()
export class PageCache implements OnApplicationShutdown {
  private readonly logger = new Logger(PageCache.name);
  private readonly redis = new Redis(CACHE_URL).on('error', (error) =>
    this.logger.warn(error.message),
  );

  async get(key: string): Promise<string | undefined> {
    return (await this.redis.get(key)) ?? undefined;
  }

  async set(key: string, html: string): Promise<void> {
    await this.redis.set(key, html);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
