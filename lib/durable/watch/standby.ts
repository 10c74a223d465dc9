import type { Bytes } from '../../core/bytes.js';
import type { Quota } from '../../core/memory-budget.js';
import type { Cover } from '../../notifications/sharing/cover.js';
import { addNews, HINT_BYTES, type News } from './hints.js';

/** A leader that has recorded nothing for this long is not waited for. */
const PATIENCE_MS = 3000;

/** The events between two notes, by key. */
interface Stretch {
  position: number;
  beganAt: number;
  news: Map<Bytes, News>;
  bytes: number;
}

/**
 * Keeps the events that another instance is to read, until it says that it has. Claims need to
 * know of them, and if that instance fails they are read here.
 */
export class Standby {
  private cover: Cover | undefined;
  private stretches: Stretch[] = [];

  constructor(
    private readonly quota: Quota,
    private readonly read: (key: Bytes, news: News) => void,
  ) {}

  get isOn(): boolean {
    return this.cover !== undefined;
  }

  begin(cover: Cover): void {
    this.cover = cover;
    cover.onRecorded((position) => this.forgetBefore(position));
    cover.life.onEnd(() => {
      this.cover = undefined;
      this.releaseAll();
    });
  }

  /** Gives false if the event has to be read here. */
  keep(key: Bytes, news: News): boolean {
    if (!this.cover || this.quota.load >= 0.5) return false;
    const { position } = this.cover;
    if (this.stretches.at(-1)?.position !== position) {
      this.stretches.push({ position, beganAt: performance.now(), news: new Map(), bytes: 0 });
    }
    const stretch = this.stretches.at(-1)!;
    const earlier = stretch.news.get(key);
    stretch.news.set(key, merge(earlier, news));
    if (!earlier) this.count(stretch, HINT_BYTES + key.length);
    return true;
  }

  /** The type of the key's latest event, if one is kept. */
  typeOf(key: Bytes): string | undefined {
    for (let at = this.stretches.length - 1; at >= 0; at--) {
      const news = this.stretches[at].news.get(key);
      if (news) return news.type;
    }
    return undefined;
  }

  /** Has the key's events read here after all. */
  release(key: Bytes): void {
    let all: News | undefined;
    for (const stretch of this.stretches) {
      const news = stretch.news.get(key);
      if (!news) continue;
      all = merge(all, news);
      stretch.news.delete(key);
      this.count(stretch, -HINT_BYTES - key.length);
    }
    if (all) this.read(key, all);
  }

  releaseAll(): void {
    for (const { news } of this.stretches) for (const key of news.keys()) this.release(key);
    this.stretches = [];
  }

  private forgetBefore(position: number): void {
    const { stretches } = this;
    while (stretches.length > 0 && stretches[0].position < position) {
      this.quota.add(-stretches.shift()!.bytes);
    }
    if (stretches[0]?.beganAt < performance.now() - PATIENCE_MS) this.releaseAll();
  }

  private count(stretch: Stretch, bytes: number): void {
    stretch.bytes += bytes;
    this.quota.add(bytes);
  }
}

/** Of two expiries the later counts: the earlier may have been delivered, which would hide it. */
function merge(earlier: News | undefined, later: News): News {
  if (!earlier) return later;
  if (later.expiredSince !== undefined) earlier.expiredSince = undefined;
  return addNews(earlier, later);
}
