const QUICK_ROUNDS = 3;
const QUICK_MS = 50;
const SLOW_MS = 250;

/**
 * Finds out whether a silent leader is gone. Every member that misses it asks, again and again.
 * Redis tells how many subscribers each question reached: if all of them are asking, the leader's
 * connection has closed. Otherwise it gets some time to answer, of which only the pauses between
 * the questions count, so that a stall of the server or of this process is not blamed on it.
 */
export class RollCall {
  private rounds = 0;
  private waitedMs = 0;
  private askedAt = -Infinity;
  private reached = Infinity;
  private readonly askers = new Set<string>();
  /** Those heard both before and after the last question, which therefore reached them. */
  private askedBefore = new Set<string>();
  private readonly confirmed = new Set<string>();

  constructor(
    /** `undefined` while it is not known whether there is a leader at all. */
    readonly leader: string | undefined,
    private readonly timeoutMs: number,
  ) {}

  /** The time until the next question is due. */
  get pauseMs(): number {
    return Math.max(0, this.askedAt + this.intervalMs - performance.now());
  }

  get isGone(): boolean {
    return this.confirmed.size + 1 >= this.reached || this.waitedMs >= this.timeoutMs;
  }

  /** Another member has asked. */
  heard(member: string): void {
    this.askers.add(member);
    if (this.askedBefore.has(member)) this.confirmed.add(member);
  }

  /** `ask` resolves, once its question has come back, to the number of subscribers it reached. */
  async round(ask: () => Promise<number>): Promise<void> {
    const before = new Set(this.askers);
    this.reached = await ask();
    this.askedBefore = before;
    this.confirmed.clear();
    if (this.rounds > 0) this.waitedMs += this.intervalMs;
    this.rounds++;
    this.askedAt = performance.now();
  }

  private get intervalMs(): number {
    return this.rounds <= QUICK_ROUNDS ? QUICK_MS : SLOW_MS;
  }
}
