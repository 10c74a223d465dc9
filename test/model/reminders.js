// The part of the model that says which reminders a key may get, and which it must.
//
// A key's life falls into terms, each with one reminder at most. A term begins wherever the
// reminder may have been armed again, and is sure if it must have been.
import { isValueOf } from './values.js';

/** A worker looks at the deadline just before the call, but may be held up in between. */
const SLACK_MS = 2000;

/** Call it before the key gets the deadline, or loses its own. */
export function noteDeadline(key, deadline, ran, isOwner, rules) {
  const { terms } = key;
  if (!rules.beforeMs) return;
  // What stops a reminder need not arm the next, as with a PERSIST and then a new TTL.
  if (!deadline && terms.length > 0) terms.at(-1).mayBeLost = true;
  if (!deadline) return;
  const isKnown = isOwner && key.isExact;
  // ExpiringKeys takes a recorded deadline that has passed for the end of another key.
  const isOvertaken = isOwner && key.stale.some(({ from }) => from <= ran.to);
  const mayBeMistaken = !isKnown && (key.hasExpired || !rules.isAlwaysHeard || isOvertaken);
  const mayBeFar = deadline.to - ran.from > rules.beforeMs;
  if (!key.deadline || mayBeFar || mayBeMistaken || rules.losesWrites) {
    const isFar = deadline.from - ran.to > rules.beforeMs;
    terms.push({
      isSure: (isKnown && key.value === undefined) || (isOwner && isFar),
      deadlines: [],
    });
  }
  terms.at(-1).deadlines.push({ ...deadline });
  // A reminder that was dropped as too late has fired, even if its key was extended just then.
  terms.at(-1).mayBeLost ||= deadline.from < rules.horizon;
}

/** The ledger was seen to have the key's deadline. */
export function noteReading(key, ran, { beforeMs }) {
  if (!(key.deadline?.from - ran.to > beforeMs)) return;
  Object.assign(key.terms.at(-1), { isSure: true, mayBeLost: false });
}

/** From that time on, the ledger has no deadline of the key but its present one. */
export function endDeadlines(key, time) {
  const all = key.terms.flatMap(({ deadlines }) => deadlines);
  for (const deadline of key.deadline ? all.slice(0, -1) : all) deadline.endedAt ??= time;
}

/** The call is for a deadline of the term, which lasted until its reminder was due. */
function fits({ expiredAt, startedAt }, { deadlines }, { beforeMs, isFaultless }) {
  if (isFaultless && startedAt > expiredAt + SLACK_MS) return false;
  return deadlines.some(
    ({ from, to, endedAt = Infinity }) =>
      from <= expiredAt && expiredAt <= to && expiredAt - beforeMs <= endedAt,
  );
}

/** @param deliveries The first call under each id, and whether any under it succeeded. */
export function explainsReminders(key, deliveries, rules) {
  const { terms, deadline } = key;
  const open = terms.slice(
    Math.max(
      terms.findLastIndex(({ isSure }) => isSure),
      0,
    ),
  );
  const isDue = deadline?.from > rules.horizon && deadline.from < rules.horizon + rules.beforeMs;
  const isOwed = isDue && !open.some(({ mayBeLost }) => mayBeLost);
  const canPair = ([delivery, ...others], free, isPaid) => {
    if (!delivery) return isPaid;
    return free.some(
      (term) =>
        fits(delivery, term, rules) &&
        canPair(
          others,
          // A deadline that Redis postpones may arm it again.
          free.filter((other) => other !== term || rules.maySlip),
          isPaid || (delivery.hasSucceeded && open.includes(term)),
        ),
    );
  };
  return (
    deliveries.every(({ value }) => isValueOf(key, value)) && canPair(deliveries, terms, !isOwed)
  );
}
