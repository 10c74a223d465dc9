import { hasCode, ignoreRefusal } from '../core/errors.js';
import type { Connection } from '../redis/connection.js';
import type { Primary } from '../redis/primary.js';
import { type ChannelPlan, CONTROL_CHANNEL, FIELD_FLAGS } from './channels.js';
import { type ConfigureMode, decideFlags, type Flags } from './flag-decision.js';
import {
  channelsRefused,
  probeSilent,
  SETTING,
  type Shortfall,
  writeRefused,
  writeUndone,
} from './flag-errors.js';
import {
  type ChannelKind,
  classesNeeded,
  common,
  expand,
  HIDDEN_BY_A,
  knownTo,
  union,
  without,
} from './flags.js';
import type { ProbeResult } from './probe.js';
import type { Subscription } from './subscription.js';

const MAX_WRITES = 10;
/** Where the setting cannot be read, only one check in so many probes, because a probe writes keys. */
const CHECKS_PER_PROBE = 6;

export interface FlagContext {
  plan: ChannelPlan;
  configure: ConfigureMode;
  /** What to write into an empty setting, before what the handlers need is added. */
  base(): string;
  seen(value: string): void;
  probe(classes: string, expected: string): Promise<ProbeResult>;
  /** What to tell other subscribers after a write, given the flags that were on before it. */
  notice(replaced: string): string;
}

/** Makes sure, for one subscription, that the server sends what the handlers need. */
export class FlagCheck {
  /** The server's value at the last check, even a failed one. */
  value: string | undefined;
  /** On the app's clock, when the flags were last read or probed. */
  checkedAt = 0;
  private checks = 0;
  private flags: Flags | undefined;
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

  /** Returns the same object if the value shows that nothing has changed. */
  async run(): Promise<Flags> {
    const startedAt = Date.now();
    const value = await this.read();
    const skipsProbe = this.checks++ % CHECKS_PER_PROBE !== 0;
    if (value === undefined && this.flags && this.flags.value === undefined && skipsProbe) {
      return this.flags;
    }
    const flags = await this.examine(value);
    this.checkedAt = startedAt;
    return flags;
  }

  private async examine(value: string | undefined): Promise<Flags> {
    const reliesOnHidden = value?.includes('A') && common(this.needed, HIDDEN_BY_A);
    if (this.flags && this.flags.value === value && !reliesOnHidden) {
      if (value !== undefined || (await this.isStillHeard(this.flags))) return this.flags;
    }
    const kinds = [...new Set([this.flags?.kind ?? [], this.context.plan.kinds].flat())];
    this.flags = undefined;
    // Another app may write at the same moment, so only a value that was read back counts.
    for (let writes = 0; writes < MAX_WRITES; writes++, value = await this.read()) {
      const found = await (value === undefined ? this.byProbe(kinds) : this.byValue(value, kinds));
      if (!found) continue;
      await this.subscription.useFields(found.on);
      return (this.flags = { ...found, wrote: writes > 0 });
    }
    throw writeUndone(value);
  }

  /** Whether this subscriber would miss nothing while only those flags were on. */
  isServedBy(letters: string, { kind, on }: Flags): boolean {
    const used = (kind ?? 'KE') + this.needed + common(on, `g${FIELD_FLAGS.join('')}`);
    return !without(used, letters);
  }

  private async read(): Promise<string | undefined> {
    const reply = await this.commands
      .send<unknown[] | null>('config', ['get', SETTING])
      .catch(ignoreRefusal);
    return (this.value = reply?.[0] === SETTING ? String(reply[1]) : undefined);
  }

  /** Returns nothing if it has written a new value. */
  private async byValue(value: string, kinds: ChannelKind[]): Promise<Flags | undefined> {
    const { plan, configure } = this.context;
    const hidden = await this.findHidden(value);
    if (value) this.context.seen(value + hidden.on);
    // A flag that may be hidden is written too: dropping it would silence somebody.
    const base = value ? value + hidden.on + hidden.unknown : this.context.base();
    const preferred = [...kinds.filter((option) => base.includes(option)), ...kinds];
    const kind = await this.subscription.useFirst([...new Set(preferred)]);
    if (!kind) throw channelsRefused(this.subscription.refusal);
    const facts = { plan, server: this.primary.server, configure, value, hidden, base, kind };
    const { flags, wanted, shortfall } = decideFlags(facts);
    if (!wanted) return flags;
    try {
      await this.commands.send('config', ['set', SETTING, wanted]);
    } catch (error) {
      if (!hasCode(error, 'REFUSED')) throw error;
      if (shortfall) throw writeRefused(shortfall, value, wanted, error.message);
      return flags;
    }
    const notice = this.context.notice(flags.on);
    await this.commands.send('publish', [CONTROL_CHANNEL, notice]).catch(ignoreRefusal);
    return undefined;
  }

  private async findHidden(value: string): Promise<{ on: string; unknown: string }> {
    const { server } = this.primary;
    const letters = value.includes('A') ? knownTo(server, HIDDEN_BY_A) : '';
    // They matter to a value that may be written or proposed, and to handlers that need them.
    const matters =
      this.context.configure !== 'never' || without(this.needed, expand(value, server));
    if (!letters || !matters) return { on: '', unknown: letters };
    // `$` is on for sure, so its silence shows that the probe could not hear at all.
    const { heard, tested } = await this.context.probe(`$${letters}`, '');
    return { on: common(letters, heard), unknown: without(letters, heard ? tested : '') };
  }

  /** A probe that cannot write, as on a server that is full, is no reason to doubt the last one. */
  private async isStillHeard({ on, kind }: Flags): Promise<boolean> {
    if (!this.hasHandlers) return true;
    const { heard, tested } = await this.probe();
    return !tested || (!!kind && !without(kind + common(on, tested), heard));
  }

  private probe(): Promise<ProbeResult> {
    return this.context.probe(union(this.needed, 'xg'), this.needed);
  }

  private async byProbe(kinds: ChannelKind[]): Promise<Flags> {
    if (!this.hasHandlers) return { on: '', unverified: '' };
    const { heard, tested } = await this.probe();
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
