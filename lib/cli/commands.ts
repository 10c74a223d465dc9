import { toBytes } from '../core/bytes.js';
import {
  entryState,
  type KeyWrite,
  MAX_PAGE_SIZE,
  type OnProgress,
  pageSize,
} from '../core/durable.js';
import { KeyspaceError, show, wrongInput } from '../core/errors.js';
import { parse } from '../core/validation.js';
import { noGroupMatches, noGroups, noSuchGroup, pauseProblem } from '../durable/group-errors.js';
import { STATES_FOR, type Verb } from '../durable/groups/admin.js';
import { type Options, parseDuration, type Usage } from './arguments.js';
import type { OpenLedger } from './connect.js';
import { inspectNodes } from './node-report.js';
import {
  counted,
  entryDetails,
  entryJson,
  entryTable,
  groupTable,
  nodeTable,
  when,
} from './views.js';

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
  retry: { operands: ['GROUP', '[ID]'], options: ['key'], run: steer('retry', 'Queued') },
  replay: { operands: ['GROUP', '[ID]'], options: ['key'], run: steer('replay', 'Queued') },
  discard: { operands: ['GROUP', '[ID]'], options: ['key', 'yes'], run: discard },
  cancel: { operands: ['KEY'], run: change('cancel', 'Cancelled') },
  extend: { operands: ['KEY', 'DURATION'], run: change('extend', 'Extended') },
  fire: { operands: ['KEY'], run: change('expire', 'Fired') },
  pause: { operands: ['GROUP'], run: hold(true, 'Paused') },
  resume: { operands: ['GROUP'], run: hold(false, 'Resumed') },
  remove: { operands: ['GROUP'], options: ['yes'], run: remove },
  migrate: { operands: [], run: migrate },
};

async function status({ topology, store, groups: admin }: Context): Promise<Result> {
  const nodes = await inspectNodes(topology, CONNECT_MS);
  const problem = nodes.find((node) => node.problem)?.problem;
  if (problem) {
    const failure = new KeyspaceError('UNAVAILABLE', `The groups cannot be counted. ${problem}`);
    return { json: { nodes }, lines: nodeTable(nodes), failure };
  }
  const { registry } = store.ledger;
  const reports = (await admin.list()).map(async (group) => ({
    group,
    ...(await admin.stats(group)),
    workers: registry.countWorkers(group),
    patterns: registry.definitions.patterns(group),
  }));
  const groups = await Promise.all(reports);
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

async function showKey(context: Context, key: string): Promise<Result> {
  const { groups, options } = context;
  const query = { key: toBytes(key), limit: MAX_PAGE_SIZE, withValues: options.values };
  const names = await groups.list();
  const pages = names.map(async (group) => {
    const { items } = await groups.entries(group, query);
    return items.map((item) => ({ group, ...item }));
  });
  const items = (await Promise.all(pages)).flat();
  if (items.length === 0) checkKey(context, key);
  const none = `No group has an entry for ${show(key)}. It was handled, cancelled or never tracked.`;
  const details = items.flatMap((item) => ['', ...entryDetails(item)]).slice(1);
  return { json: { items: items.map(entryJson) }, lines: items.length > 0 ? details : [none] };
}

function steer(verb: Verb, done: string) {
  return async (context: Context, group: string, id?: string): Promise<Result> => {
    const { groups, options, progress } = context;
    const key = options.key === undefined ? undefined : toBytes(options.key);
    // One page only, since nothing leads from an id to a scheduled entry.
    const findNamed = async () => {
      const { items } = await groups.entries(group, { key, limit: MAX_PAGE_SIZE });
      return items.filter((item) => item.id === (id ?? item.id));
    };
    let count = 0;
    for (const entry of key === undefined ? [{ id }] : await findNamed()) {
      count += await groups.steer(group, verb, { id: entry.id, key, progress });
    }
    const name = id ?? options.key;
    if (count > 0 || name === undefined) {
      const lines = [`${done} ${counted(count)} of ${group}.`, ...obstacles(context, group)];
      return { json: { group, count }, lines };
    }
    const state = (await findNamed()).at(0)?.state;
    if (!state && id === undefined) checkKey(context, name);
    const rule = `${verb} takes only an entry that is ${STATES_FOR[verb].join(' or ')}`;
    const fix = state === 'scheduled' ? '. `cancel KEY` stops it, and `fire KEY` runs it now' : '';
    throw wrongInput(`${show(name)} is ${state ?? 'gone or in another state'}, and ${rule}${fix}`);
  };
}

async function discard(context: Context, group: string, id?: string): Promise<Result> {
  if ((id ?? context.options.key) === undefined && !context.options.yes) {
    const { dead } = await context.groups.stats(group);
    throw unconfirmed(`all dead letters of ${show(group)} (${counted(dead)})`);
  }
  return steer('discard', 'Deleted')(context, group, id);
}

function change(action: KeyWrite['action'], done: string) {
  return async (context: Context, key: string, by?: string): Promise<Result> => {
    const time = by === undefined ? 0 : parseDuration(by);
    const write = { action, key: toBytes(key), value: '', time, isAbsolute: false, trace: '' };
    const deadline = await context.store.write({ ...write, ifValue: undefined });
    if (deadline === undefined) {
      const fault = `Too late: no key named exactly ${show(key)} has a deadline ahead`;
      throw new KeyspaceError('REFUSED', `${fault}. \`show KEY\` lists what is left to discard`);
    }
    const expiresAt = action === 'cancel' ? undefined : new Date(deadline);
    const targets = context.store.ledger.registry.definitions.targetsOf(write.key);
    const notes = targets.flatMap(({ group }) => obstacles(context, group));
    const until = action === 'extend' ? ` to ${when(expiresAt!)}` : '';
    return { json: { key, expiresAt }, lines: [`${done} ${key}${until}.`, ...notes] };
  };
}

function hold(paused: boolean, done: string) {
  return async (context: Context, group: string): Promise<Result> => {
    await context.groups.setPaused(group, paused);
    return { json: { group, paused }, lines: [`${done} ${group}.`, ...obstacles(context, group)] };
  };
}

async function remove({ groups, options }: Context, group: string): Promise<Result> {
  if (!options.yes) {
    const { scheduled, due, running, dead } = await groups.stats(group);
    const size = counted(scheduled + due + running + dead);
    throw unconfirmed(`the group ${show(group)} and its ${size}`);
  }
  if (!(await groups.remove(group))) throw noSuchGroup(group, await groups.list());
  return { json: { group, removed: true }, lines: [`Removed ${group}.`] };
}

async function migrate({ store, progress }: Context): Promise<Result> {
  const count = await store.layOut(progress);
  const lines = [`The ledger is laid out for this server. Moved ${counted(count)}.`];
  return { json: { count }, lines };
}

/** What keeps the group's due work from running. */
function obstacles({ store }: Context, group: string): string[] {
  const { registry } = store.ledger;
  if (registry.isPaused(group)) return [`${pauseProblem(group)} with \`resume ${group}\`.`];
  return registry.countWorkers(group) > 0 ? [] : [`Nothing runs, since ${group} has no worker.`];
}

/** For a key that was not found: a wrong one would look as if it had been handled. */
function checkKey({ store }: Context, key: string): void {
  const { definitions } = store.ledger.registry;
  if (definitions.groups.length === 0) throw noGroups();
  const fix = 'KEY is an exact key, not a pattern; `entries GROUP` lists keys';
  if (/[*?[]|<\w+>/.test(key)) throw wrongInput(`Nothing has the key ${show(key)}. ${fix}`);
  if (definitions.matching(toBytes(key)).length > 0) return;
  throw noGroupMatches(toBytes(key), definitions.patterns());
}

function unconfirmed(what: string): KeyspaceError {
  return wrongInput(`This would delete ${what}. Add --yes to go ahead`);
}
