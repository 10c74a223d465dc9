import { show } from '../core/errors.js';
import { invalid } from '../core/validation.js';
import { type FoundMethod, providedTwice } from './discovery.js';

type Kind = 'durable expiries' | 'reminders' | 'shared events';

/** The groups of one connection. In one app, each has one handler. */
export class GroupNames {
  private readonly owners = new Map<string, { method: FoundMethod; kind: Kind }>();

  /** Throws, with the cause and the fix, if the name is in use. */
  claim(group: string, method: FoundMethod, kind: Kind): void {
    const owner = this.owners.get(group);
    if (!owner) return void this.owners.set(group, { method, kind });
    const subject = `the group ${show(group)}`;
    const cause = providedTwice(method, owner.method);
    if (cause) throw invalid(method.name, `${subject} would have two handlers, as ${cause}`);
    const problem =
      owner.kind === kind
        ? `is in ${subject} already; give each its own group, or one handler a list of patterns`
        : `uses ${subject} for ${owner.kind}, and this is for ${kind}; give each its own group`;
    throw invalid(method.name, `${owner.method.name} ${problem}`);
  }
}
