import { Controller, Get } from '@nestjs/common';
import { OnKeyEvicted } from 'nestjs-keyspace-notifications';
import { log } from './correlation.js';
import { PageCache } from './page-cache.js';

const HOME = 'page:home';

/** All instances share the cached page, so one of them is enough to put it back. */
@Controller()
export class HomeController {
  constructor(private readonly cache: PageCache) {}

  @Get()
  async show(): Promise<{ html: string }> {
    return { html: (await this.cache.get(HOME)) ?? (await this.render()) };
  }

  /** Only this page is put back. Doing so for every key would make Redis evict without end. */
  @OnKeyEvicted(HOME, { connection: 'cache', shared: { group: 'warm-home' } })
  async repair(): Promise<void> {
    await this.render();
    log('The home page was evicted, and is back in the cache');
  }

  private async render(): Promise<string> {
    const html = '<h1>Tea and cups</h1>';
    await this.cache.set(HOME, html);
    return html;
  }
}
