import { randomUUID } from 'node:crypto';

/** A message as it comes off a subscribed socket. */
export type Receiver = (channel: Buffer, payload: Buffer | null) => void;

/**
 * Joins two sockets with the same subscriptions into one stream, in which no message is missed or
 * repeated. Redis sends both the same messages in the same order, so after a marker that is
 * published to both, the nth message is passed on from whichever socket brings it first.
 */
export class Handover {
  readonly marker = `${randomUUID()} handover`;
  /** Resolves when both sockets have brought the marker. From then on, the new one is enough. */
  readonly joined: Promise<true>;
  private markJoined!: (joined: true) => void;
  /** How many messages each socket has brought since the marker; -1 before it. */
  private readonly counts = { old: -1, new: -1 };
  private passed = 0;
  private readonly held: Parameters<Receiver>[] = [];

  constructor(private readonly pass: Receiver) {
    this.joined = new Promise((resolve) => (this.markJoined = resolve));
  }

  readonly fromOld: Receiver = (channel, payload) => {
    if (this.counts.old >= 0) this.count('old', channel, payload);
    else if (!this.findMarker('old', payload)) this.pass(channel, payload);
    else for (const message of this.held.splice(0)) this.count('new', ...message);
  };

  readonly fromNew: Receiver = (channel, payload) => {
    if (this.counts.new < 0) this.findMarker('new', payload);
    // The old socket still has earlier messages to bring.
    else if (this.counts.old < 0) this.held.push([channel, payload]);
    else this.count('new', channel, payload);
  };

  private findMarker(socket: 'old' | 'new', payload: Buffer | null): boolean {
    if (payload?.toString() !== this.marker) return false;
    this.counts[socket] = 0;
    if (this.counts.old >= 0 && this.counts.new >= 0) this.markJoined(true);
    return true;
  }

  private count(socket: 'old' | 'new', channel: Buffer, payload: Buffer | null): void {
    if (++this.counts[socket] <= this.passed) return;
    this.passed++;
    this.pass(channel, payload);
  }
}
