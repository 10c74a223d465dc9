import { setTimeout as pause } from 'node:timers/promises';
import { until } from '../support/index.js';
import { breachesOf } from '../support/invariants.js';
import { excessTraffic } from '../support/traffic.js';
import { Fleet } from './fleet.js';
import { compareWithRecord, leftovers, unfinished } from './ledger.js';
import { judge } from './model.js';
import { RUN_MS } from './plan.js';
import { PATIENCE_MS, Site } from './site.js';
import { tell } from './story.js';

const STORIES_AT_ONCE = 24;

/**
 * Carries out a plan against real servers and processes, and has the model judge it.
 * @param {ReturnType<import('./plan.js').planRun>} plan
 * @param {{ graceMs?: number }} [options] For how long calls may trail a ledger that looks drained.
 */
export async function run(plan, { graceMs = 20_000 } = {}) {
  const site = await Site.start(plan);
  const fleet = await Fleet.start(site, plan);
  const { evictions, damages, servers } = site;
  const rules = { ...plan, evictions, damages, horizon: (await site.now()) + RUN_MS };
  const stories = await play(plan, site, fleet);
  await fleet.recover();

  const keys = stories.flatMap((story) => story.keys);
  const violations = () => judgeAll(stories, fleet.calls(), rules);
  // An entry may refer to a copy that was deleted, for as long as nobody needs it.
  const breaches = (checksCopies) => () => breachesOf(servers, { checksCopies });
  const traffic = async () => [await excessTraffic(servers)].filter(Boolean);
  const checks = [
    () => eventually('Not adopted', () => unadopted(stories, site, rules), PATIENCE_MS),
    () => eventually('Not drained', () => unfinished(site, rules.horizon), PATIENCE_MS),
    () => eventually('Broken promise', violations, graceMs),
    () => eventually('Broken invariant', breaches(!plan.losesKeys), graceMs),
    () => cancelAll(keys, fleet),
    () => eventually('Left in Redis', () => leftovers(site, rules.horizon), graceMs),
    () => eventually('Broken invariant', breaches(true), graceMs),
    () => eventually('Not quiet', traffic, PATIENCE_MS),
    () => eventually('Broken promise', violations, graceMs),
  ];
  let problems = [];
  for (const check of checks) if (problems.length === 0) problems = await check();
  // A breach is often the cause of what was found first.
  if (problems.length > 0) problems.push(...(await breaches(true)()));

  const steps = stories.flatMap((story) => story.history);
  const size = {
    stories: stories.length,
    steps: steps.length,
    unknownOutcomes: steps.filter(({ result }) => result === 'unknown').length,
    refusals: stories.reduce((sum, { refusals }) => sum + refusals, 0),
    events: plan.events.length,
    calls: fleet.calls().length,
    reminders: fleet.calls().filter(({ type }) => type === 'expiring').length,
  };
  return { problems, size };
}

async function play(plan, site, fleet) {
  const stories = [];
  let isEventful = true;
  const befall = async () => {
    for (const event of plan.events) {
      await pause(event.afterMs);
      await (event.type in fleet ? fleet : site)[event.type](event);
    }
  };
  const narrate = async () => {
    while (isEventful || stories.length < plan.leastStories) {
      const story = plan.story(stories.length);
      stories.push(story);
      Object.assign(story, await tell(story, site, fleet));
    }
  };
  await Promise.all([
    befall().finally(() => (isEventful = false)),
    ...Array.from({ length: STORIES_AT_ONCE }, narrate),
  ]);
  return stories;
}

/** Waits for `find` to find nothing, and otherwise gives what it found last. */
async function eventually(label, find, timeoutMs) {
  let found = await find();
  if (found.length === 0) return [];
  const isClear = async () => (found = await find()).length === 0;
  await until(isClear, { timeoutMs, intervalMs: 50 }).catch(() => {});
  return found.map((item) => `${label}: ${item}`);
}

/** P4. The record of a key that was deleted unheard may stay: in doubt, it is delivered. */
async function unadopted(stories, site, rules) {
  if (rules.losesKeys) return [];
  const isBehind = ({ exists, agrees, isKept }) =>
    !agrees && !isKept && (exists || rules.isAlwaysHeard);
  const check = async (key, history) =>
    isBehind(await compareWithRecord(site, key)) ? [`${key}\n${timeline(history, [], rules)}`] : [];
  const found = stories.flatMap(({ keys, history }) => keys.map((key) => check(key, history)));
  return (await Promise.all(found)).flat();
}

async function cancelAll(keys, fleet) {
  // A link may still be coming back, or a reply be due to get lost.
  const cancel = async (key) => (await fleet.member(0).keys('cancel', key)) !== undefined;
  await Promise.all(keys.map((key) => until(() => cancel(key), { timeoutMs: PATIENCE_MS })));
  return [];
}

function judgeAll(stories, calls, rules) {
  const byKey = new Map(stories.flatMap(({ keys }) => keys.map((key) => [key, []])));
  const keyOfId = new Map();
  const problems = [];
  for (const call of calls) {
    byKey.get(call.key).push(call);
    const name = `${call.group} ${call.id}`;
    if ((keyOfId.get(name) ?? call.key) !== call.key) problems.push(`two keys share ${name}`);
    keyOfId.set(name, call.key);
  }
  for (const story of stories) {
    for (const { group, watch, beforeMs } of rules.groups) {
      // A group that does not watch cannot learn that Redis has postponed a deadline.
      if (!watch && story.maySlip) continue;
      const own = story.keys.flatMap((key) => byKey.get(key)).filter((c) => c.group === group);
      const problem = judge(story.keys, story.history, own, {
        ...rules,
        beforeMs,
        maySlip: story.maySlip,
      });
      if (problem)
        problems.push(`${problem}, in group ${group}\n${timeline(story.history, own, rules)}`);
    }
  }
  return problems;
}

function timeline(steps, calls, { evictions, damages }) {
  const start = steps[0]?.ran.from ?? 0;
  const span = ({ from, to }) => `${from - start}..${to - start}`;
  return [
    ...steps.map(({ ran, action, key, target, value, ifValue, deadline, result }) => {
      const words = [action, key, target ?? value?.trim(), deadline && `until ${span(deadline)}`];
      if (ifValue) words.push(`if ${ifValue.trim()}`);
      return `  ${span(ran)} ${words.filter(Boolean).join(' ')}: ${result}`;
    }),
    ...evictions.map((ran) => `  ${span(ran)} eviction`),
    ...damages.map((damage) => `  ${damage.span.to - start} ${damage.what}`),
    ...calls.map(
      ({ startedAt, key, value, expiredAt, id, attempt, outcome, inDoubt }) =>
        `  ${startedAt - start} call for ${key} ${JSON.stringify(value)?.replaceAll(' ', '')}, expired at ` +
        `${expiredAt - start}, id ${id}, attempt ${attempt}${inDoubt ? ', in doubt' : ''}: ${outcome ?? 'cut short'}`,
    ),
  ].join('\n');
}
