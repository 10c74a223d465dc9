// Shows that a recorded ledger has lost nothing: first by look-ups, and then by working it off.
import slotOf from 'cluster-key-slot';
import { OnKeyExpiring } from '../../../lib/index.js';
import { jsonShell } from '../../cli/shell.js';
import { recorder, startApp } from '../../support/app.js';
import { until } from '../../support/index.js';
import { sound, soundAndEmpty } from '../../support/invariants.js';
import { primariesOf, readKeys } from '../../support/keys.js';
import { readLedger } from '../../support/ledger.js';
import { drained, handler, holds, NOW, PATIENTLY } from '../shop.js';
import { ENTRIES, GROUPS, RECORD_STATES, valueOf } from './ledgers.js';

/** `site` has the prefixes, and `servers` tell whether it is a Cluster. */
export function moduleFor(servers, { keyPrefix, prefix }) {
  const connection = servers.seeds ? { cluster: servers.seeds } : servers.connection;
  return { connection: { ...connection, keyPrefix }, prefix };
}

export async function shellArgsFor(servers, { keyPrefix, prefix }) {
  const [{ url }] = await primariesOf(servers);
  return ['--url', url, '--prefix', prefix, ...(keyPrefix ? ['--key-prefix', keyPrefix] : [])];
}

/** The pattern of `gone:1` is back. */
export function workers() {
  const { pattern, beforeMs } = GROUPS.warnings;
  return {
    orders: handler({ pattern: [GROUPS.orders.pattern, 'gone:<id>'] }),
    mails: handler({ group: 'mails', ...GROUPS.mails }),
    warnings: recorder(OnKeyExpiring(pattern, { beforeMs, durable: { group: 'warnings' } })),
  };
}

/** @param recorded What `loadLedger()` gave. */
export async function expectWhole(servers, site, recorded) {
  const entries = ENTRIES.map((entry) => {
    const isSame = (other) =>
      ['group', 'key', 'state'].every((name) => other[name] === entry[name]);
    return { ...entry, ...recorded.entries.find(isSame) };
  });
  await sound(servers, site.keyPrefix + site.prefix);
  await expectRecordStates(servers, site);
  await expectLookUps(servers, site, recorded.stats, entries);
  await endLeases(servers);
  await expectCalls(servers, site, entries);
  await soundAndEmpty(servers, site.keyPrefix + site.prefix);
}

async function expectRecordStates(servers, { keyPrefix, prefix }) {
  const states = (await readLedger(servers, keyPrefix + prefix))
    .flatMap(({ shares }) => shares.flatMap(({ entries }) => entries))
    .map(({ key, state }) => [key.slice(keyPrefix.length), state]);
  expect(Object.fromEntries(states)).toMatchObject(RECORD_STATES);
}

/** The command shows the ledger's own copy of each value. */
async function expectLookUps(servers, site, stats, entries) {
  const json = jsonShell(await shellArgsFor(servers, site));
  const { groups } = await json('status');
  expect(Object.fromEntries(groups.map((each) => [each.group, each]))).toMatchObject(stats);

  const listed = [];
  for (const group of Object.keys(GROUPS)) {
    const { items } = await json('entries', group, '--values', '--limit', '100');
    listed.push(...items.map((item) => ({ ...item, group, deadline: Date.parse(item.expiresAt) })));
  }
  const fields = ['key', 'state', 'deadline', 'attempts', 'error', 'value'];
  expect(byId(listed, fields)).toEqual(byId(entries, fields));
}

/** As if the worker that holds the running entry had died long ago. */
async function endLeases(servers) {
  const client = servers.client();
  const indexes = await readKeys(servers, '*/orders/index');
  for (const { name, content } of await readKeys(servers, '*/orders/leases')) {
    for (const [member] of content) await client.zadd(name, 0, member);
    for (const index of indexes) await client.zadd(index.name, 'XX', 0, slotOf(name));
  }
}

async function expectCalls(servers, site, entries) {
  const handlers = workers();
  const app = await startApp(moduleFor(servers, site), Object.values(handlers));
  const { keys, groups } = app;
  const takeCalls = () =>
    Object.entries(handlers).flatMap(([group, { events }]) =>
      events.splice(0).map((event) => {
        const { id, key, value, attempt, inDoubt, expiredAt, expiresAt } = event;
        const deadline = (expiredAt ?? expiresAt).getTime();
        return { group, id, key, value, attempt, inDoubt, deadline };
      }),
    );
  const waiting = entries.filter(({ state }) => state === 'scheduled');
  const countIn = (group) => waiting.filter((entry) => entry.group === group).length;

  expect(await groups.retry('orders')).toBe(3);
  expect(await groups.retry('warnings')).toBe(1);
  expect(await groups.replay('orders', entries.find(({ key }) => key === 'order:dead').id)).toBe(1);
  await until(() => !app.status().scanning, PATIENTLY);
  for (const group of ['orders', 'warnings'])
    await holds(app, { scheduled: countIn(group) }, group);
  expect(handlers.mails.events).toEqual([]);
  await groups.resume('mails');
  await holds(app, { scheduled: countIn('mails') }, 'mails');

  const calls = takeCalls();
  const begun = entries
    .filter((entry) => !waiting.includes(entry))
    .map((entry) => ({ ...entry, attempt: nextAttempt(entry) }));
  const fields = ['key', 'deadline', 'attempt', 'value'];
  expect(byId(calls, fields)).toEqual(byId(begun, fields));
  expect(calls).toHaveLength(begun.length);
  expect(calls.find(({ key }) => key === 'order:doubted').inDoubt).toBe(true);

  const expiring = waiting.filter(({ group }) => group !== 'warnings');
  for (const key of new Set(expiring.map(({ key }) => key))) {
    expect([key, await keys.expire(key, NOW)]).toEqual([key, true]);
  }
  for (const key of ['trial:later', 'trial:reminded', 'trial:retrying']) {
    expect(await keys.get(key)).toMatchObject({ value: valueOf(key) });
    expect(await keys.cancel(key)).toBe(true);
  }
  for (const group of Object.keys(GROUPS)) await drained(app, group);
  const rows = (items) => items.map(({ group, key, value }) => [`${group} ${key}`, value]).sort();
  expect(rows(takeCalls())).toEqual(rows(expiring));
}

function nextAttempt({ key, state, attempts }) {
  if (state === 'dead') return 1;
  // The attempt of a lease that has run out is counted when a worker finds it.
  return attempts + (key.startsWith('order:lost') ? 2 : 1);
}

function byId(items, fields) {
  const pick = (item) => Object.fromEntries(fields.map((name) => [name, item[name]]));
  return Object.fromEntries(items.map((item) => [`${item.group} ${item.id}`, pick(item)]));
}
