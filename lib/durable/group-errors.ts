import { KeyspaceError, show } from '../core/errors.js';

export function noGroupMatches(key: string, patterns: string[]): KeyspaceError {
  return new KeyspaceError(
    'NO_GROUP',
    `No durable group matches the key ${show(key)}; the registered patterns are ` +
      `${show(patterns)}. Start an app with a durable handler for the key first`,
  );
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
  return new KeyspaceError(
    'INVALID_INPUT',
    `The group ${show(group)} has a worker, which would register it again. ` +
      'Deploy without its handler first',
  );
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
  return new KeyspaceError('INVALID_INPUT', message);
}
