import { type ChannelPlan, CONTROL_CHANNEL } from '../core/channels.js';
import { hasCode, ignoreRefusal } from '../core/errors.js';
import {
  type ChannelKind,
  classesNeeded,
  common,
  expand,
  HIDDEN_BY_A,
  knownTo,
  union,
  without,
} from '../core/flags.js';
import type { Connection } from './connection.js';
import {
  channelsRefused,
  flagsMissing,
  probeSilent,
  SETTING,
  type Shortfall,
  writeRefused,
} from './flag-errors.js';
import type { Primary } from './primary.js';
import type { ProbeResult } from './probe.js';
import type { Subscription } from './subscription.js';

export type ConfigureMode = 'if-empty' | 'merge' | 'never';

export interface FlagContext {
  plan: ChannelPlan;
  configure: ConfigureMode;
  /** What to write into an empty setting, before what the handlers need is added. */
  base(): string;
  seen(flags: string): void;
  probe(classes: string, expected: string): Promise<ProbeResult>;
  /** What to tell other subscribers after a write. */
  notice: string;
}

/** What a check has established. */
export interface Hearing {
  /** Absent where `CONFIG` is refused. */
  value?: string;
  /** The flags known to be on, with `A` spelled out. */
  on: string;
  /** Needed flags that are only assumed to be on. */
  unverified: string;
  /** Absent if no channel is known to work. */
  kind?: ChannelKind;
  wrote?: boolean;
}

/** Makes sure, for one subscription, that the server sends what the handlers need. */
export class FlagCheck {
  /** The server's value at the last check, even a failed one. */
  value: string | undefined;
  private hearing: Hearing | undefined;
  private readonly needed: string;
  private readonly hasHandlers: boolean;

  constructor(
    private readonly primary: Primary,
    private readonly commands: Connection,
    private readonly subscription: Subscription,
    private readonly context: FlagContext,
  ) {
    this.needed = classesNeeded(context.plan.interests, primary.server);
    this.hasHandlers = context.plan.interests.length > 0;
  }

  /** Returns the same object as long as nothing has changed. */
  async run(): Promise<Hearing> {
    const value = await this.read();
    if (this.hearing && this.hearing.value === value) return this.hearing;
    const kinds = [...new Set([this.hearing?.kind ?? [], this.context.plan.kinds].flat())];
    this.hearing = undefined;
    const hearing = await (value === undefined ? this.byProbe(kinds) : this.byValue(value, kinds));
    await this.subscription.useFields(hearing.on);
    return (this.hearing = hearing);
  }

  private async read(): Promise<string | undefined> {
    const reply = await this.commands
      .send<string[]>('config', ['get', SETTING])
      .catch(ignoreRefusal);
    return (this.value = reply?.[1]);
  }

  private async byValue(value: string, kinds: ChannelKind[]): Promise<Hearing> {
    const { configure } = this.context;
    const hidden = await this.findHidden(value);
    const on = expand(value + hidden.on, this.primary.server);
    const unverified = common(hidden.unknown, this.needed);
    if (value) this.context.seen(value + hidden.on);

    const missing = without(this.needed, on + unverified);
    const enabled = kinds.filter((kind) => on.includes(kind));
    const kind = await this.subscription.useFirst(enabled);
    const mayWrite = value ? configure === 'merge' && this.hasHandlers : configure !== 'never';
    if ((kind && !missing) || !(this.hasHandlers || mayWrite)) {
      return { value, on, unverified, kind };
    }

    // A flag that may be hidden is written too: dropping it would silence somebody.
    const base = value ? value + hidden.on + hidden.unknown : this.context.base();
    const preferred = [...kinds.filter((option) => base.includes(option)), ...kinds];
    const chosen = kind ?? (await this.subscription.useFirst([...new Set(preferred)]));
    if (!chosen) throw channelsRefused(this.subscription.refusal);
    const shortfall = this.shortfall(kind ? missing : chosen + missing);
    if (!mayWrite) throw flagsMissing(shortfall, value, hidden.on);

    const fields = this.context.plan.wantsFields && !value ? knownTo(this.primary.server, 'T') : '';
    const additions = this.hasHandlers ? chosen + this.needed + fields : '';
    const wanted = union(base, without(additions, expand(base, this.primary.server)));
    try {
      if (wanted) await this.write(wanted);
    } catch (error) {
      if (!hasCode(error, 'REFUSED')) throw error;
      if (this.hasHandlers) throw writeRefused(shortfall, value, wanted, error.message);
      return { value, on, unverified };
    }
    this.context.seen(wanted);
    const written = { on: expand(wanted, this.primary.server), unverified: '', kind: chosen };
    return { ...written, value: this.value, wrote: wanted !== '' };
  }

  private async write(value: string): Promise<void> {
    await this.commands.send('config', ['set', SETTING, value]);
    await Promise.all([
      this.read(),
      this.commands.send('publish', [CONTROL_CHANNEL, this.context.notice]).catch(ignoreRefusal),
    ]);
  }

  private async findHidden(value: string): Promise<{ on: string; unknown: string }> {
    const letters = value.includes('A') ? knownTo(this.primary.server, HIDDEN_BY_A) : '';
    const matters = this.context.configure !== 'never' || common(letters, this.needed);
    if (!letters || !matters || !this.hasHandlers) return { on: '', unknown: letters };
    // `$` is on for sure, so its silence shows that the probe could not hear at all.
    const { heard, tested } = await this.context.probe(`$${letters}`, '');
    return { on: common(letters, heard), unknown: without(letters, heard ? tested : '') };
  }

  private async byProbe(kinds: ChannelKind[]): Promise<Hearing> {
    if (!this.hasHandlers) return { on: '', unverified: '' };
    const { heard, tested } = await this.context.probe(union(this.needed, 'xg'), this.needed);
    const unverified = without(this.needed, tested);
    const missing = without(this.needed, heard + unverified);
    const kind = await this.subscription.useFirst(kinds.filter((kind) => heard.includes(kind)));
    const wanted = union('KE', this.needed, 'g');
    if (missing) throw probeSilent(this.shortfall(missing), wanted);
    const isSubscribed = heard ? kind !== undefined : await this.subscription.useBoth();
    if (isSubscribed) return { on: heard, unverified, kind };
    const other = await this.subscription.useFirst(kinds);
    throw other
      ? probeSilent(this.shortfall(other), wanted)
      : channelsRefused(this.subscription.refusal);
  }

  private shortfall(missing: string): Shortfall {
    return { interests: this.context.plan.interests, server: this.primary.server, missing };
  }
}
