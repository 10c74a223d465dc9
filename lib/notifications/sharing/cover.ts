import type { Lifetime } from '../../core/lifetime.js';

/** A span in which one other instance reads for this one, and passes no event over. */
export class Cover {
  private readonly listeners: ((position: number) => void)[] = [];

  constructor(
    /** Who reads, and since which of its lapses. */
    readonly id: string,
    readonly life: Lifetime,
    private readonly member: { readonly position: number },
  ) {}

  /** The place in the stream of an event that is heard now. It never falls. */
  get position(): number {
    return this.member.position;
  }

  /** The listener learns, a few times a second, before which position all is recorded. */
  onRecorded(listener: (position: number) => void): void {
    this.listeners.push(listener);
  }

  confirm(position: number): void {
    for (const listener of this.listeners) listener(position);
  }
}
