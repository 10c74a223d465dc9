import { type Bytes, toArgument, toBytes } from '../core/bytes.js';
import { hasCode, ignoreRefusal, isReply, KeyspaceError, withReply } from '../core/errors.js';
import type { Message } from '../core/message.js';
import type { Connection } from '../redis/connection.js';
import {
  type ChannelPlan,
  type Channels,
  CONTROL_CHANNEL,
  FIELD_FLAGS,
  FLUSH_CHANNEL,
} from './channels.js';
import type { ChannelKind } from './flags.js';
import { Handover, type Receiver } from './handover.js';
import { type Notification, parseMessage } from './parse.js';

const HANDOVER_MS = 2000;

export interface SubscriptionEvents {
  message(message: Message): void;
  malformed(): void;
  control(text: string): void;
  flush(): void;
}

/** What one connection is subscribed to. It passes each event on once. */
export class Subscription {
  /** Whether the events that tell of deadlines are among those subscribed to. */
  coversDeadlines = false;
  /** Why the server last refused channels. */
  refusal = '';
  private readonly granted = new Map<string, Channels>();
  private unusedPrefix = '';
  private readonly listeners = new Map<Bytes, (text: string) => void>();
  private canMove = true;
  private moving: Promise<unknown> | undefined;
  private takesK = false;
  private takesE = false;
  private fieldFlag: string | undefined;

  constructor(
    readonly connection: Connection,
    private readonly plan: ChannelPlan,
    private readonly events: SubscriptionEvents,
  ) {
    connection.onMessage(this.receive);
  }

  /** Asks for news of flushes and of other subscribers, where the server allows it. */
  async subscribeToNews(unusedPrefix: string): Promise<void> {
    this.unusedPrefix = unusedPrefix;
    await this.trackFlushes(this.connection);
    for (const channel of [FLUSH_CHANNEL, CONTROL_CHANNEL]) {
      await this.subscribe({ command: 'subscribe', names: [channel] });
    }
  }

  /** Adds one of the module's own channels, whose messages keep their place among the events. */
  async listenTo(channel: Bytes, listener: (text: string) => void): Promise<void> {
    while (this.moving) await this.moving;
    this.listeners.set(channel, listener);
    await this.connection.send('subscribe', [toArgument(channel)]);
    this.granted.set(channel, { command: 'subscribe', names: [channel] });
  }

  async leave(channel: Bytes): Promise<void> {
    while (this.moving) await this.moving;
    this.granted.delete(channel);
    await this.connection.send('unsubscribe', [toArgument(channel)]).catch(ignoreRefusal);
  }

  /** Listens through the first of the kinds that the server allows, and through no other. */
  async useFirst(kinds: readonly ChannelKind[]): Promise<ChannelKind | undefined> {
    for (const kind of kinds) {
      if (!(await this.subscribeTo(kind))) continue;
      this.takesK = kind === 'K';
      this.takesE = kind === 'E';
      return kind;
    }
    return undefined;
  }

  /** For a server whose flags are unknown: listens through both until `K` proves to be on. */
  async useBoth(): Promise<boolean> {
    this.takesK = await this.subscribeTo('K');
    this.takesE = await this.subscribeTo('E');
    return this.takesK || this.takesE;
  }

  /** Takes `hexpired` from a channel that names the fields, if the flags turn one on. */
  async useFields(flags: string): Promise<void> {
    for (const flag of this.plan.wantsFields ? FIELD_FLAGS : []) {
      if (this.fieldFlag && this.fieldFlag !== flag) continue;
      if (flags.includes(flag) && (await this.subscribe(this.plan.fieldChannels(flag)))) {
        this.fieldFlag = flag;
        return;
      }
    }
    // The old channel would repeat events if its flag came back, so start afresh.
    if (this.fieldFlag) this.connection.close();
  }

  /**
   * Moves to a new socket and misses nothing, which is how a subscriber gets to use a new token.
   * That takes the control channel. Without it, the socket stays until the server ends it.
   */
  async move(open: () => Promise<Connection>, commands: Connection): Promise<void> {
    if (!this.canMove) return;
    // After a failure the old socket still serves, and the caller may try again.
    await (this.moving = this.handOver(open, commands).catch(() => undefined));
    this.moving = undefined;
  }

  private async handOver(open: () => Promise<Connection>, commands: Connection): Promise<void> {
    const { connection } = this;
    // A subscription that is under way must be known before they are copied.
    await connection.ping();
    const other = await open();
    const handover = new Handover(this.receive);
    connection.onMessage(handover.fromOld);
    other.onMessage(handover.fromNew);
    try {
      await this.trackFlushes(other);
      for (const { command, names } of this.granted.values()) {
        await other.send(command, names.map(toArgument));
      }
      const args = [CONTROL_CHANNEL, handover.marker];
      this.canMove = (await commands.send('publish', args).catch(ignoreRefusal)) !== undefined;
      if (!this.canMove || !(await other.life.within(HANDOVER_MS, handover.joined))) return;
      if (!other.life.ended) connection.swapSockets(other);
    } finally {
      await other.retire(connection.error);
      // After this, the socket that stays has brought all that the other one did.
      await connection.ping();
      connection.onMessage(this.receive);
    }
  }

  /** A flush sends no event, but it invalidates tracked keys, even those of an unused prefix. */
  private async trackFlushes(connection: Connection): Promise<void> {
    const id = await connection.send<number>('client', ['id']).catch(ignoreRefusal);
    if (id === undefined) return;
    const args = [
      'tracking',
      'on',
      'redirect',
      id,
      'bcast',
      'prefix',
      toArgument(this.unusedPrefix),
    ];
    await connection.send('client', args).catch(ignoreRefusal);
  }

  private async subscribeTo(kind: ChannelKind): Promise<boolean> {
    for (const [rank, channels] of this.plan.choices(kind).entries()) {
      if (!(await this.subscribe(channels))) continue;
      if (kind === 'K' && rank === 0) await this.subscribe(this.plan.markChannels());
      this.coversDeadlines =
        channels.command === 'psubscribe' || (await this.subscribe(this.plan.deadlineChannels()));
      return true;
    }
    return false;
  }

  private async subscribe({ command, names }: Channels): Promise<boolean> {
    const request = JSON.stringify([command, names]);
    if (names.length === 0 || this.granted.has(request)) return true;
    try {
      await this.connection.send(command, names.map(toArgument));
      this.granted.set(request, { command, names });
      return true;
    } catch (error) {
      if (!hasCode(error, 'REFUSED')) throw error;
      this.refusal = `${command.toUpperCase()} ${names[0]}: ${error.message}`;
      // Redis 8.8 refuses while it is full, which may pass.
      if (isReply(error, 'OOM'))
        throw withReply(new KeyspaceError('UNAVAILABLE', this.refusal), 'OOM');
      return false;
    }
  }

  private readonly receive: Receiver = (channel, payload) => {
    if (this.connection.life.ended) return;
    // Notification channels go on "__keyspace@", "__keyevent@" or "__subkey".
    if (channel[10] !== 0x40 && channel[2] !== 0x73) {
      if (payload === null) this.events.flush();
      else if (channel.toString() === CONTROL_CHANNEL) this.events.control(payload.toString());
      else this.listeners.get(toBytes(channel))?.(payload.toString());
      return;
    }
    const message = parseMessage(channel, payload!);
    if (!message) this.events.malformed();
    else if (this.takes(message)) this.events.message(message);
  };

  private takes({ kind, type }: Notification): boolean {
    if (this.fieldFlag && type === 'hexpired') return kind === 'fields';
    if (kind === 'fields') return false;
    if (kind === 'E') return this.takesE;
    // Redis publishes on `K` first, so from here on `E` would only repeat it.
    if (this.takesK) this.takesE = false;
    return this.takesK;
  }
}
