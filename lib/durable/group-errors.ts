import { type Bytes, toText } from '../core/bytes.js';
import { KeyspaceError, show, wrongInput } from '../core/errors.js';
import { Pattern } from '../core/pattern.js';

export function noGroupMatches(key: Bytes, patterns: string[]): KeyspaceError {
  const matches = (source: string) => !!new Pattern(source).match(key);
  const near = patterns.find((each) => !matches(each) && matches(each.replace(/<\w+>/g, '?*')));
  const fix = near
    ? `In ${show(near)}, a <name> takes no colon. Leave it out of that part, or match it with *`
    : 'Check the key, `prefix` and `keyPrefix`, or start an app with a durable handler for it';
  const problem = `No durable group matches the key ${show(toText(key))}`;
  const known = `the registered patterns are ${show(patterns)}`;
  return new KeyspaceError('NO_GROUP', `${problem}; ${known}. ${fix}`);
}

export function pauseProblem(group: string): string {
  return `The group ${show(group)} is paused, so nothing runs until it is resumed`;
}

export function noSuchGroup(group: string, known: string[]): KeyspaceError {
  if (known.length === 0) return noGroups();
  const message = `No durable group is named ${show(group)}. Name one of ${show(known)}`;
  return new KeyspaceError('NO_GROUP', message);
}

export function noGroups(): KeyspaceError {
  const fix = 'Check the database, `prefix` and `keyPrefix`, or start an app that has a group';
  return new KeyspaceError('NO_GROUP', `No durable group is registered. ${fix}`);
}

export function groupInUse(group: string): KeyspaceError {
  const problem = `The group ${show(group)} has a worker, which would register it again`;
  return wrongInput(`${problem}. Deploy without its handler first`);
}

export function ledgerFull(limit: number): KeyspaceError {
  return new KeyspaceError(
    'LEDGER_FULL',
    `the ledger has reached its budget of ${limit} bytes. ` +
      'Let the backlog drain, discard dead letters, or raise ledgerBudgetBytes',
  );
}

export function badCursor(cursor: string): KeyspaceError {
  const message = `cursor must come from the previous page of the same query; received ${show(cursor)}`;
  return wrongInput(message);
}
