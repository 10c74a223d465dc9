import * as v from 'valibot';
import { KeyspaceError, messageOf, show } from './errors.js';
import { Pattern } from './pattern.js';

export const MAX_DB = 2 ** 31 - 1;

/** A schema's message completes the sentence "<option> must be ...". */
export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER) {
  const rule = `a whole number from ${min}${max < Number.MAX_SAFE_INTEGER ? ` to ${max}` : ''}`;
  return v.pipe(v.number(rule), v.integer(rule), v.minValue(min, rule), v.maxValue(max, rule));
}

export function flag(byDefault: boolean) {
  return v.optional(v.boolean('true or false'), byDefault);
}

export function text(shape: RegExp, rule: string) {
  return v.pipe(v.string(rule), v.regex(shape, rule));
}

export function optionsObject<Entries extends v.ObjectEntries>(entries: Entries) {
  return v.strictObject(entries, `an object with only ${Object.keys(entries).join(', ')}`);
}

export const groupName = text(/^[\w.:-]{1,100}$/, '1 to 100 letters, digits, "_", "-", "." or ":"');

/** It begins the names of Nest events, where a dot or the word `keyspace` would be ambiguous. */
export const connectionName = v.optional(
  text(/^(?!keyspace$)[\w-]{1,100}$/, '1 to 100 letters, digits, "_" or "-", and not "keyspace"'),
);

export function parse<Schema extends v.GenericSchema>(
  schema: Schema,
  input: unknown,
  subject: string,
  name = 'options',
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = v.getDotPath(issue) ?? name;
  if (issue.type !== 'strict_object' || issue.expected === 'Object') {
    // Whatever was meant as a connection or a login may hold a password.
    const isSecret =
      path === 'credentials' || (path === 'options' && typeof issue.input === 'string');
    const received = isSecret ? `a value of type ${typeof issue.input}` : show(issue.input);
    throw invalid(subject, `${path} must be ${issue.message}; received ${received}`);
  }
  const fault = issue.expected === 'never' ? 'is not an option' : 'is missing';
  throw invalid(subject, `${path} ${fault}; pass ${issue.message}`);
}

export function patternOf(source: string, subject: string): Pattern {
  try {
    return new Pattern(source);
  } catch (error) {
    throw invalid(subject, `the pattern ${show(source)} ${messageOf(error)}`);
  }
}

export function invalid(subject: string, problem: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', `${subject}: ${problem}`);
}
