import { Redis, type RedisOptions } from 'ioredis';

/** The URL or socket path as ioredis reads it, or nothing if the text is neither. */
export function tidyUrl(input: string): string | undefined {
  const text = input.trim();
  if (/^\/[^/]/.test(text)) return text;
  const url = text.replace(/^(?:redis|valkey)(s?):/i, (_, s: string) => `redis${s.toLowerCase()}:`);
  try {
    decodeURIComponent(new URL(url).href);
    return /^rediss?:\/\/[^/]+(\/\d*)?(\?.*)?$/.test(url) ? url : undefined;
  } catch {
    return undefined;
  }
}

/** What a URL or socket path says, with ioredis's defaults for the rest. */
export function optionsOfUrl(url: string): RedisOptions {
  return new Redis(tidyUrl(url) ?? url, { lazyConnect: true }).options;
}
