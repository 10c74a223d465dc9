import * as v from 'valibot';
import { isChange } from '../../core/event-types.js';
import { type Interest, matchEvent } from '../../core/interest.js';
import type { Message } from '../../core/messages.js';
import { Pattern } from '../../core/pattern.js';

type Rule = Pick<Interest, 'dbs' | 'patterns' | 'takes'>;

const rulesSchema = v.array(
  v.object({
    dbs: v.array(v.number()),
    patterns: v.array(v.string()),
    /** None stands for every change. */
    types: v.array(v.string()),
  }),
);

/** The events that an instance takes for a group. Instances differ in it during a deploy. */
export class Filter {
  private constructor(
    /** What is told to the other instances. */
    readonly text: string,
    private readonly rules: readonly Rule[],
  ) {}

  static of(interests: readonly Interest[]): Filter {
    const rules = interests.map(({ dbs, patterns, named }) => ({
      dbs,
      patterns: patterns.map(({ source }) => source),
      types: named,
    }));
    return new Filter(JSON.stringify(rules), interests);
  }

  /** A text that cannot be read takes nothing, which leaves the events to this instance. */
  static parse(text: string): Filter {
    try {
      const rules = v.parse(rulesSchema, JSON.parse(text)).map(({ dbs, patterns, types }) => ({
        dbs,
        patterns: patterns.map((source) => new Pattern(source)),
        takes: types.length > 0 ? (type: string) => types.includes(type) : isChange,
      }));
      return new Filter(text, rules);
    } catch {
      return new Filter(text, []);
    }
  }

  takes(message: Message): boolean {
    return !!matchEvent(this.rules, message);
  }
}
