import * as v from 'valibot';
import type { DurableHandler } from '../core/durable.js';
import { show } from '../core/errors.js';
import { isChange, isEventType } from '../core/event-types.js';
import type { Interest } from '../core/interest.js';
import type { Declaration } from './decorators.js';
import type { FoundMethod } from './discovery.js';
import {
  flag,
  groupName,
  invalid,
  MAX_DB,
  MAX_TIMER_MS,
  optionsObject,
  parse,
  patternOf,
  wholeNumber,
} from '../core/validation.js';

const DEFAULT_CONCURRENCY = 16;

/** A method with its plain decorators, or with those of one shared group. They have one queue. */
interface PlainHandler {
  name: string;
  concurrency: number;
  interests: Interest[];
  call: FoundMethod['call'];
}

export interface Handlers {
  plain: PlainHandler[];
  durable: DurableHandler[];
  gap: FoundMethod[];
}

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

const optionsSchema = optionsObject({
  db: v.optional(oneOrMore(wholeNumber(0, MAX_DB), 'a whole number from 0, or a list of them')),
  concurrency: v.optional(wholeNumber(1)),
  onTime: flag(true),
  shared: v.optional(optionsObject({ group: groupName })),
  durable: v.optional(
    optionsObject({
      group: groupName,
      attempts: v.optional(wholeNumber(1, 1e9), 30),
      backoffMs: v.optional(wholeNumber(0), 1000),
      leaseMs: v.optional(wholeNumber(100, MAX_TIMER_MS), 10_000),
      timeoutMs: v.optional(wholeNumber(1, MAX_TIMER_MS), 300_000),
      value: flag(true),
      watch: flag(true),
    }),
  ),
});

/** Checks what the decorators were given, and fills in the defaults. */
export function resolveHandlers(methods: readonly FoundMethod[], db: number): Handlers {
  const handlers: Handlers = { plain: [], durable: [], gap: [] };
  for (const method of methods) {
    const { name, call, declarations } = method;
    const interests: Interest[] = [];
    const limits: number[] = [];
    for (const declaration of declarations.filter(({ on }) => on !== 'gaps')) {
      const { durable, concurrency, interest } = resolveDeclaration(name, declaration, db);
      if (!durable) {
        interests.push(interest);
        if (concurrency) limits.push(concurrency);
        continue;
      }
      checkDurable(declaration, interest, db);
      checkGroupIsFree(name, durable.group, handlers);
      const { patterns } = interest;
      const limit = concurrency ?? DEFAULT_CONCURRENCY;
      handlers.durable.push({ ...durable, name, call, patterns, concurrency: limit, beforeMs: 0 });
    }
    const concurrency = limits.length > 0 ? Math.min(...limits) : DEFAULT_CONCURRENCY;
    for (const group of new Set(interests.map(({ group }) => group))) {
      if (group) checkGroupIsFree(name, group, handlers);
      const ofGroup = interests.filter((interest) => interest.group === group);
      handlers.plain.push({ name, call, interests: ofGroup, concurrency });
    }
    if (declarations.some(({ on }) => on === 'gaps')) handlers.gap.push(method);
  }
  return handlers;
}

function resolveDeclaration(handler: string, declaration: Declaration, defaultDb: number) {
  const { on, pattern = '*', options = {} } = declaration;
  const named = typeof on === 'object' ? parse(typesSchema, on.types, handler, 'the event') : [];
  const patterns = parse(patternsSchema, pattern, handler, 'the pattern').map((source) =>
    patternOf(source, handler),
  );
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

function checkDurable({ pattern }: Declaration, interest: Interest, db: number): void {
  const { handler, named, dbs, onTime } = interest;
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

function checkGroupIsFree(name: string, group: string, earlier: Handlers): void {
  const other =
    earlier.durable.find((handler) => handler.group === group) ??
    earlier.plain.find(({ interests }) => interests[0].group === group);
  if (!other) return;
  const fix = 'give each its own group, or one handler a list of patterns';
  throw invalid(name, `${other.name} is in the group ${show(group)} already; ${fix}`);
}
