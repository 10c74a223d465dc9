import * as v from 'valibot';
import { groupBy } from '../core/batcher.js';
import { show } from '../core/errors.js';
import { isChange, isEventType } from '../core/event-types.js';
import { MAX_DELAY_MS } from '../core/handler-errors.js';
import type { Interest } from '../core/interest.js';
import type { Pattern } from '../core/pattern.js';
import { isStandardSchema, type StandardSchema } from '../core/schema.js';
import { MAX_TIMER_MS } from '../core/timings.js';
import {
  connectionName,
  flag,
  groupName,
  invalid,
  MAX_DB,
  optionsObject,
  parse,
  patternOf,
  wholeNumber,
} from '../core/validation.js';
import type { Declaration } from './decorators.js';
import { type FoundMethod, providedTwice } from './discovery.js';
import type { Handler } from './handler-queue.js';
import type { DeclaredGroup } from './invoker.js';

const DEFAULTS = { concurrency: 16, timeoutMs: 300_000 };

/** A method with its plain decorators, or with those of one shared group. They have one queue. */
interface PlainHandler extends Handler {
  interests: Interest[];
}

export interface Handlers {
  plain: PlainHandler[];
  durable: DeclaredGroup[];
  gap: Handler[];
}

type GroupKind = 'durable expiries' | 'reminders' | 'shared events';
type GroupOwners = Map<string, { method: FoundMethod; kind: GroupKind }>;

function oneOrMore<Item>(item: v.GenericSchema<unknown, Item>, rule: string) {
  return v.pipe(
    v.custom((input) => [input].flat().length > 0 && v.is(v.array(item), [input].flat()), rule),
    v.transform((input) => [...new Set([input].flat() as Item[])]),
  );
}

const typesSchema = oneOrMore(
  v.pipe(v.string(), v.check(isEventType)),
  "an event of Redis such as 'expired', 'del' or 'hset', one of a module such as 'json.set', or a list of them",
);

const patternsSchema = oneOrMore(
  v.pipe(v.string(), v.nonEmpty()),
  "a glob such as 'order:*', or a list of them",
);

const timeoutSchema = wholeNumber(1, MAX_TIMER_MS);

const durableSchema = optionsObject({
  group: groupName,
  attempts: v.optional(wholeNumber(1, 1e9), 30),
  backoffMs: v.optional(wholeNumber(0), 1000),
  leaseMs: v.optional(wholeNumber(100, MAX_TIMER_MS), 10_000),
  timeoutMs: v.optional(timeoutSchema, DEFAULTS.timeoutMs),
  value: flag(true),
  watch: flag(true),
  schema: v.optional(
    v.custom<StandardSchema>(isStandardSchema, 'a Standard Schema, such as one of zod or valibot'),
  ),
});

const optionsSchema = optionsObject({
  connection: connectionName,
  db: v.optional(oneOrMore(wholeNumber(0, MAX_DB), 'a whole number from 0, or a list of them')),
  concurrency: v.optional(wholeNumber(1)),
  timeoutMs: v.optional(timeoutSchema),
  onTime: flag(true),
  shared: v.optional(optionsObject({ group: groupName })),
  durable: v.optional(durableSchema),
});

const reminderSchema = optionsObject({
  beforeMs: v.optional(wholeNumber(1, MAX_DELAY_MS)),
  durable: v.optional(durableSchema),
  concurrency: v.optional(wholeNumber(1)),
  connection: connectionName,
});

const gapSchema = optionsObject({
  connection: connectionName,
  timeoutMs: v.optional(timeoutSchema),
});

/** Checks what the decorators were given, and fills in the defaults. */
export function resolveHandlers(methods: readonly FoundMethod[], db: number): Handlers {
  const handlers: Handlers = { plain: [], durable: [], gap: [] };
  const owners: GroupOwners = new Map();
  for (const method of methods) {
    const { name, call, declarations } = method;
    const plain: ReturnType<typeof resolveDeclaration>[] = [];
    const gaps: v.InferOutput<typeof gapSchema>[] = [];
    for (const declaration of declarations) {
      if (declaration.on === 'gaps') {
        gaps.push(parse(gapSchema, declaration.options ?? {}, name, 'the options'));
      } else if (declaration.on === 'reminders') {
        const reminder = resolveReminder(name, declaration);
        claimGroup(owners, reminder.durable.group, method, 'reminders');
        handlers.durable.push(durableHandler(method, reminder));
      } else {
        const resolved = resolveDeclaration(name, declaration, db);
        const { durable, concurrency, interest } = resolved;
        if (!durable) {
          plain.push(resolved);
          continue;
        }
        checkDurable(declaration, resolved, db);
        claimGroup(owners, durable.group, method, 'durable expiries');
        const { patterns } = interest;
        handlers.durable.push(durableHandler(method, { durable, patterns, concurrency }));
      }
    }
    const limits = {
      concurrency: lowest(plain, 'concurrency'),
      timeoutMs: lowest(plain, 'timeoutMs'),
    };
    const byGroup = groupBy(
      plain.map(({ interest }) => interest),
      ({ group }) => group,
    );
    for (const [group, interests] of byGroup) {
      if (group) claimGroup(owners, group, method, 'shared events');
      handlers.plain.push({ name, call, group, interests, ...limits });
    }
    if (gaps.length > 0) {
      handlers.gap.push({ name, call, concurrency: 1, timeoutMs: lowest(gaps, 'timeoutMs') });
    }
  }
  return handlers;
}

/** Stacked decorators share the lowest limit that any of them gives. */
function lowest(all: Partial<typeof DEFAULTS>[], limit: keyof typeof DEFAULTS): number {
  const given = all.flatMap((options) => options[limit] ?? []);
  return given.length > 0 ? Math.min(...given) : DEFAULTS[limit];
}

/** In one app a group has one handler. Throws, with the cause and the fix, if it has one already. */
function claimGroup(owners: GroupOwners, group: string, method: FoundMethod, kind: GroupKind) {
  const owner = owners.get(group);
  if (!owner) return void owners.set(group, { method, kind });
  const subject = `the group ${show(group)}`;
  const cause = providedTwice(method, owner.method);
  if (cause) throw invalid(method.name, `${subject} would have two handlers, as ${cause}`);
  const problem =
    owner.kind === kind
      ? `is in ${subject} already; give each its own group, or one handler a list of patterns`
      : `uses ${subject} for ${owner.kind}, and this is for ${kind}; give each its own group`;
  throw invalid(method.name, `${owner.method.name} ${problem}`);
}

/** What runs in this process. `'plain'` leaves out every group, shared or durable. */
export function runningHandlers(all: Handlers, workers: true | 'plain'): Handlers {
  if (workers === true) return all;
  return { ...all, plain: all.plain.filter(({ group }) => !group), durable: [] };
}

interface GroupDeclaration {
  durable: v.InferOutput<typeof durableSchema>;
  patterns: readonly Pattern[];
  concurrency?: number;
  beforeMs?: number;
}

function durableHandler({ name, call }: FoundMethod, declared: GroupDeclaration) {
  const { durable, patterns, concurrency = DEFAULTS.concurrency, beforeMs = 0 } = declared;
  if (durable.schema && !durable.value) {
    throw invalid(name, 'a schema needs the value; drop `value: false` or `schema`');
  }
  return { ...durable, name, call, patterns, concurrency, beforeMs };
}

function patternsOf(handler: string, pattern: unknown): Pattern[] {
  const sources = parse(patternsSchema, pattern, handler, 'the pattern');
  return sources.map((source) => patternOf(source, handler));
}

function resolveReminder(handler: string, declaration: Declaration): GroupDeclaration {
  const { pattern, options = {} } = declaration;
  const patterns = patternsOf(handler, pattern);
  const { beforeMs, durable, concurrency } = parse(reminderSchema, options, handler, 'the options');
  if (!beforeMs) {
    const fix = 'pass how long before the deadline to call it, such as beforeMs: 60_000';
    throw invalid(handler, `beforeMs is missing; ${fix}`);
  }
  if (!durable) {
    throw invalid(handler, "a reminder needs a group; pass durable: { group: 'remind' }");
  }
  return { durable, patterns, concurrency, beforeMs };
}

function resolveDeclaration(handler: string, declaration: Declaration, defaultDb: number) {
  const { on, pattern = '*', options = {} } = declaration;
  const named = typeof on === 'object' ? parse(typesSchema, on.types, handler, 'the event') : [];
  const patterns = patternsOf(handler, pattern);
  if (Object.hasOwn(Object(options), 'beforeMs')) {
    throw invalid(handler, 'beforeMs is for reminders; use @OnKeyExpiring or drop `beforeMs`');
  }
  const parsed = parse(optionsSchema, options, handler, 'the options');
  const { db = [defaultDb], onTime, shared, ...rest } = parsed;
  const takes = on === 'changes' ? isChange : (type: string) => named.includes(type);
  const interest: Interest = {
    handler,
    dbs: db,
    patterns,
    named,
    classes: on === 'changes' ? 'A' : '',
    takes,
    onTime: onTime && takes('expired'),
    group: shared?.group,
  };
  return { ...rest, interest };
}

function checkDurable(
  { pattern }: Declaration,
  { interest, timeoutMs }: ReturnType<typeof resolveDeclaration>,
  db: number,
): void {
  const { handler, named, dbs, onTime } = interest;
  if (timeoutMs) throw invalid(handler, "a durable group's timeoutMs belongs inside `durable`");
  if (interest.group) {
    throw invalid(
      handler,
      'a durable group is on one instance already; drop `shared` or `durable`',
    );
  }
  if (named.join() !== 'expired') {
    throw invalid(handler, 'only expiries can be durable; use @OnKeyExpired or drop `durable`');
  }
  if (pattern === undefined) {
    throw invalid(handler, "a durable group needs a pattern; pass one such as 'order:*'");
  }
  if (!onTime) {
    throw invalid(handler, 'a durable group is always on time; drop `onTime: false`');
  }
  if (dbs.length > 1 || dbs[0] !== db) {
    const fix = 'drop `db`, or name that database in `connection`';
    throw invalid(
      handler,
      `a durable group lives in the connection's db ${db}, not ${show(dbs)}; ${fix}`,
    );
  }
}
