// Carries out a story's steps, and notes for the model when each ran and what it answered.
import { setTimeout as pause } from 'node:timers/promises';
import { compareWithRecord } from './ledger.js';
import { BEFORE_MS } from './plan.js';
import { PATIENCE_MS } from './site.js';

const READ_TRIES = 20;
const LONGEST_PAUSE_MS = 1001;

const COMMANDS = {
  SET: ({ value, ttlMs }) => [value, ...(ttlMs % 1000 ? ['PX', ttlMs] : ['EX', ttlMs / 1000])],
  DEL: () => [],
  PERSIST: () => [],
  PEXPIRE: ({ ttlMs }) => [ttlMs],
  RENAME: ({ target }) => [target],
  HSET: ({ value }) => [value, '1'],
};

/** @returns {Promise<{ history: import('./model.js').Step[], refusals: number }>} */
export async function tell(story, site, fleet) {
  const slip = story.maySlip ? PATIENCE_MS : 0;
  const steps = [];
  let refusals = 0;
  for (const planned of story.steps) {
    const { action, key, target, value, ifValue, ttlMs, byMs } = planned;
    const from = await site.now();
    const isAbsolute = !COMMANDS[action] && (planned.isAbsolute || ttlMs < 0);
    const reply = await (
      COMMANDS[action]
        ? sendCommand(site, planned)
        : callModule(fleet, planned, isAbsolute ? { at: from + ttlMs } : { ttlMs })
    ).catch(classify);
    refusals += Number(reply === 'refused');
    if (reply === 'refused') continue;

    const result = reply === 'unknown' ? reply : !!reply;
    // A request without a reply may still be on its way, so no later step could be ordered.
    const to = result === 'unknown' ? from + PATIENCE_MS : await site.now();
    const deadline =
      action === 'extend'
        ? extendedTo(reply, from, slip)
        : { from: from + ttlMs, to: (isAbsolute ? from : to) + ttlMs + slip };
    const timed = /^(set|setIfAbsent|expire|extend|SET|PEXPIRE)$/.test(action) && { deadline };
    steps.push({ action, key, target, value, ifValue, byMs, ...timed, ran: { from, to }, result });
    if (result === 'unknown') break;

    if (planned.pause === 'brief') await pause(20 + 5 * planned.jitterMs);
    const firesAt = deadline.from - (deadline.from > from + BEFORE_MS ? BEFORE_MS : 0);
    if (planned.pause === 'untilDeadline' && firesAt < from + LONGEST_PAUSE_MS) {
      await pause(Math.max(firesAt + planned.jitterMs - to, 0));
    }
    const isLast = planned === story.steps.at(-1);
    if (planned.pause === 'untilRead' || (COMMANDS[action] && isLast && !story.isContest)) {
      for (const name of target ? [key, target] : [key]) steps.push(...(await read(site, name)));
    }
  }
  return { history: steps, refusals };
}

async function callModule(fleet, { action, key, value, ifValue, byMs, writer }, deadline) {
  const args = { expire: [deadline], extend: [byMs], cancel: [] }[action] ?? [value, deadline];
  if (ifValue !== undefined) args.push({ ifValue });
  return (await fleet.member(writer).keys(action, key, ...args)) ?? action === 'set';
}

/** Without a date in the reply, it can be any time ahead. */
function extendedTo(reply, now, slip) {
  const time = Date.parse(reply);
  return time ? { from: time, to: time + slip } : { from: now, to: Number.MAX_SAFE_INTEGER };
}

async function sendCommand(site, step) {
  const { action, key } = step;
  return (await site.send(key, action, key, ...COMMANDS[action](step))) !== 0;
}

function classify(error) {
  if (error.code === 'OUTCOME_UNKNOWN' || error.code === 'INSTANCE_GONE') return 'unknown';
  if (error.code === 'UNAVAILABLE' || error.code === 'LEDGER_FULL') return 'refused';
  if (/\bOOM\b/.test(error.message)) return 'refused';
  if (/^(WRONGTYPE|ERR no such key)/.test(error.message)) return false;
  throw error;
}

/** Gives the instances a moment to read the key. If they do, the model is strict from there on. */
async function read(site, key) {
  for (let tries = 0; tries < READ_TRIES; tries++) {
    const from = await site.now();
    const { exists, agrees } = await compareWithRecord(site, key).catch(classify);
    if (agrees)
      return [{ action: 'read', key, ran: { from, to: await site.now() }, result: exists }];
    await pause(5);
  }
  return [];
}
