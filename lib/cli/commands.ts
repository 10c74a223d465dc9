import { toBytes } from '../core/bytes.js';
import { entryState, MAX_PAGE_SIZE, type OnProgress, pageSize } from '../core/durable.js';
import { KeyspaceError, show } from '../core/errors.js';
import { parse } from '../core/validation.js';
import { noGroups, noSuchGroup } from '../durable/group-errors.js';
import type { Options, Usage } from './arguments.js';
import type { OpenLedger } from './connect.js';
import { inspectNodes } from './node-report.js';
import { counted, entryDetails, entryJson, entryTable, groupTable, nodeTable } from './views.js';

interface Command extends Usage {
  run(context: Context, ...operands: string[]): Promise<Result>;
}

interface Context extends OpenLedger {
  options: Options;
  progress: OnProgress;
}

interface Result {
  json: unknown;
  lines: string[];
  /** Why the answer is incomplete. */
  failure?: KeyspaceError;
}

/** After this long, `status` shows a primary that has not answered as down. */
const CONNECT_MS = 3000;
const PAGE_SIZE = '20';

export const COMMANDS: Record<string, Command> = {
  status: { operands: [], run: status },
  entries: { operands: ['GROUP'], options: ['state', 'limit', 'cursor', 'values'], run: entries },
  show: { operands: ['KEY'], options: ['values'], run: showKey },
  retry: { operands: ['GROUP', '[ID]'], run: steer('retry', 'Queued', 'waiting retry') },
  replay: { operands: ['GROUP', '[ID]'], run: steer('replay', 'Queued', 'dead letter') },
  discard: { operands: ['GROUP', '[ID]'], options: ['yes'], run: discard },
  pause: { operands: ['GROUP'], run: hold('pause', 'Paused') },
  resume: { operands: ['GROUP'], run: hold('resume', 'Resumed') },
  remove: { operands: ['GROUP'], options: ['yes'], run: remove },
  migrate: { operands: [], run: migrate },
};

async function status({ topology, groups: admin }: Context): Promise<Result> {
  const nodes = await inspectNodes(topology, CONNECT_MS);
  const problem = nodes.find((node) => node.problem)?.problem;
  if (problem) {
    const failure = new KeyspaceError('UNAVAILABLE', `The groups cannot be counted. ${problem}`);
    return { json: { nodes }, lines: nodeTable(nodes), failure };
  }
  const names = await admin.list();
  const groups = await Promise.all(
    names.map(async (group) => ({ group, ...(await admin.stats(group)) })),
  );
  return { json: { nodes, groups }, lines: [...nodeTable(nodes), '', ...groupTable(groups)] };
}

async function entries({ groups, options }: Context, group: string): Promise<Result> {
  const { limit = PAGE_SIZE } = options;
  const size = /^\d+$/.test(limit) ? Number(limit) : limit;
  const { items, cursor } = await groups.entries(group, {
    state: parse(entryState, options.state, 'entries', '--state'),
    limit: parse(pageSize, size, 'entries', '--limit'),
    cursor: options.cursor,
    withValues: options.values,
  });
  const more = cursor === undefined ? [] : ['', `For the next page, add --cursor=${cursor}`];
  return { json: { items: items.map(entryJson), cursor }, lines: [...entryTable(items), ...more] };
}

async function showKey({ groups, options }: Context, key: string): Promise<Result> {
  const query = { key: toBytes(key), limit: MAX_PAGE_SIZE, withValues: options.values };
  const names = await groups.list();
  // In the wrong place every key would look as if it had been handled.
  if (names.length === 0) throw noGroups();
  const pages = names.map(async (group) => {
    const { items } = await groups.entries(group, query);
    return items.map((item) => ({ group, ...item }));
  });
  const items = (await Promise.all(pages)).flat();
  const none = `No group has an entry for ${show(key)}. It was handled, cancelled or never tracked.`;
  return {
    json: { items: items.map(entryJson) },
    lines:
      items.length > 0 ? items.flatMap((item) => ['', ...entryDetails(item)]).slice(1) : [none],
  };
}

function steer(action: 'retry' | 'replay' | 'discard', done: string, kind: string) {
  return async ({ groups, progress }: Context, group: string, id?: string): Promise<Result> => {
    const count = await groups[action](group, id, progress);
    if (count === 0 && id !== undefined) {
      const fault = `The group ${show(group)} has no ${kind} with the id ${show(id)}`;
      throw new KeyspaceError('INVALID_INPUT', `${fault}. \`entries ${group}\` lists the ids`);
    }
    return { json: { group, count }, lines: [`${done} ${counted(count)} of ${group}.`] };
  };
}

async function discard(context: Context, group: string, id?: string): Promise<Result> {
  if (id === undefined && !context.options.yes) {
    const { dead } = await context.groups.stats(group);
    throw unconfirmed(`all dead letters of ${show(group)} (${counted(dead)})`);
  }
  return steer('discard', 'Deleted', 'dead letter or waiting retry')(context, group, id);
}

function hold(action: 'pause' | 'resume', done: string) {
  return async ({ groups }: Context, group: string): Promise<Result> => {
    await groups[action](group);
    return { json: { group, paused: action === 'pause' }, lines: [`${done} ${group}.`] };
  };
}

async function remove({ groups, options }: Context, group: string): Promise<Result> {
  if (!options.yes) {
    const { scheduled, due, running, dead } = await groups.stats(group);
    throw unconfirmed(
      `the group ${show(group)} and its ${counted(scheduled + due + running + dead)}`,
    );
  }
  if (!(await groups.remove(group))) throw noSuchGroup(group, await groups.list());
  return { json: { group, removed: true }, lines: [`Removed ${group}.`] };
}

async function migrate({ store, progress }: Context): Promise<Result> {
  const count = await store.layOut(progress);
  return {
    json: { count },
    lines: [`The ledger is laid out for this server. Moved ${counted(count)}.`],
  };
}

function unconfirmed(what: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', `This would delete ${what}. Add --yes to go ahead`);
}
