import { show } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import type { Pattern } from '../core/pattern.js';
import type { Handlers } from './handlers.js';

/** A log line for each handler that runs in this process, as Nest has for each route. */
export function describeMappings(handlers: Handlers, listeners: readonly Interest[]): string[] {
  const line = (what: string, handler: string) => `Mapped {${what}} to ${handler}`;
  const keys = (patterns: readonly Pattern[]) =>
    patterns.map(({ source }) => show(source)).join(' ');
  const interests = [...handlers.plain.flatMap(({ interests }) => interests), ...listeners];
  return [
    ...interests.map(({ handler, named, classes, patterns, dbs, group }) => {
      const types = named.join(' ') || (classes ? 'any change' : 'any event');
      const shared = group ? `, shared group ${group}` : '';
      return line(`${keys(patterns)}, ${types}, db ${dbs.join(' ')}${shared}`, handler);
    }),
    ...handlers.durable.map(({ name, patterns, group, beforeMs }) => {
      const when = beforeMs ? `${beforeMs} ms before expiry` : 'expired';
      return line(`${keys(patterns)}, ${when}, group ${group}`, name);
    }),
    ...handlers.gap.map(({ name }) => line('gaps', name)),
  ];
}
