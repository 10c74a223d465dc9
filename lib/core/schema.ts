import { show } from './errors.js';
import type { DurableEvent } from './events.js';
import { UnrecoverableError } from './handler-errors.js';

/** A validator that follows [Standard Schema](https://standardschema.dev), as zod's do. */
export interface StandardSchema<Data = unknown> {
  /** The member that all such libraries have. */
  readonly '~standard': {
    readonly validate: (value: unknown) => SchemaResult<Data> | Promise<SchemaResult<Data>>;
  };
}

/** The validated value, or what is wrong with it. */
type SchemaResult<Data> =
  | { readonly value: Data; readonly issues?: undefined }
  | { readonly issues: readonly SchemaIssue[] };

/** One fault in a value. */
interface SchemaIssue {
  /** The way from the value to the faulty part. */
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

const MAX_ISSUES = 10;
/** The members in which zod and valibot tell what the schema asks for, the most telling first. */
const RULES = ['expected', 'values', 'format', 'minimum', 'maximum', 'type'];

export function isStandardSchema(input: unknown): input is StandardSchema {
  return typeof (input as Partial<StandardSchema> | null)?.['~standard']?.validate === 'function';
}

/**
 * The event's value as the schema gives it. The messages of JSON's and the schema's own errors are
 * not passed on, because they quote the value.
 */
export async function validate(schema: StandardSchema, event: DurableEvent): Promise<unknown> {
  const input = inputOf(event);
  const result = await schema['~standard'].validate(input);
  if (!result.issues) return result.value;
  if (input === undefined) throw new UnrecoverableError('The schema needs a value; none is known');
  const faults = new Set(result.issues.slice(0, MAX_ISSUES).map(faultOf));
  throw new UnrecoverableError(`The value does not fit the schema${[...faults].join(';')}`);
}

function inputOf({ value, valueBuffer }: DurableEvent): unknown {
  if (value === undefined && valueBuffer !== undefined) {
    throw new UnrecoverableError('The schema needs JSON, and the value is not UTF-8 text');
  }
  if (typeof value !== 'string') return value;
  try {
    return JSON.parse(value);
  } catch {
    throw new UnrecoverableError('The schema needs JSON, and the value is other text');
  }
}

function faultOf(issue: SchemaIssue): string {
  const path = issue.path?.map((step) => String(typeof step === 'object' ? step.key : step));
  const where = path?.length ? ` at ${show(path.join('.'))}` : '';
  const member = RULES.find((name) => (Reflect.get(issue, name) ?? null) !== null);
  if (!member) return where;
  const rule: unknown = Reflect.get(issue, member);
  return `${where}: expected ${member === 'expected' ? String(rule) : `${member} ${show(rule)}`}`;
}
