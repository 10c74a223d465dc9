import type { Bytes } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { PatternIndex } from '../../core/pattern-index.js';
import { Pattern } from '../../core/pattern.js';

/** What a group's handler asks of those who write its keys. A rolling deploy has two of them. */
export interface Definition {
  group: string;
  patterns: string[];
  value: boolean;
  watch: boolean;
  beforeMs: number;
  /** A retired one takes no new keys, but what it has scheduled can still be changed. */
  isRetired: boolean;
}

/** A group that a key concerns. */
export interface Target {
  group: string;
  /** Whether a definition that is in force matches the key. */
  adds: boolean;
  value: boolean;
  watch: boolean;
  beforeMs: number;
}

export function definitionOf(handler: DurableHandler): Definition {
  const { group, patterns, value, watch, beforeMs } = handler;
  const sources = patterns.map(({ source }) => source);
  return { group, patterns: sources, value, watch, beforeMs, isRetired: false };
}

/** The definitions of all groups at one moment. */
export class Definitions {
  readonly groups: string[];
  private readonly index = new PatternIndex<number>();
  private readonly targets = new Map<string, readonly Target[]>();

  constructor(readonly all: readonly Definition[]) {
    this.groups = [...new Set(all.map(({ group }) => group))];
    all.forEach(({ patterns }, position) => {
      this.index.add(
        patterns.map((source) => new Pattern(source)),
        position,
      );
    });
  }

  /** The patterns that take new keys: those of one group, or of all. */
  patterns(group?: string): string[] {
    const inForce = this.all.filter((each) => !each.isRetired && (!group || each.group === group));
    return [...new Set(inForce.flatMap(({ patterns }) => patterns))];
  }

  matching(key: Bytes): Definition[] {
    return this.index.find(key).map(({ target }) => this.all[target]);
  }

  /** Keys that match the same definitions get the same array. */
  targetsOf(key: Bytes): readonly Target[] {
    let name = '';
    for (const { target } of this.index.find(key)) name += `${target} `;
    let targets = this.targets.get(name);
    if (!targets) this.targets.set(name, (targets = this.merge(this.matching(key))));
    return targets;
  }

  /** What any definition of the group that is in force asks for. */
  settingsOf(group: string): Omit<Target, 'adds'> {
    const inForce = this.all.filter((each) => each.group === group && !each.isRetired);
    return {
      group,
      value: inForce.some(({ value }) => value),
      watch: inForce.some(({ watch }) => watch),
      beforeMs: Math.max(0, ...inForce.map(({ beforeMs }) => beforeMs)),
    };
  }

  private merge(matches: Definition[]): Target[] {
    return [...new Set(matches.map(({ group }) => group))].map((group) => ({
      ...this.settingsOf(group),
      adds: matches.some((match) => match.group === group && !match.isRetired),
    }));
  }
}
