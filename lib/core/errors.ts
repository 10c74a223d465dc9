/**
 * - `INVALID_INPUT`: an option or argument is wrong.
 * - `MISCONFIGURED`: the server cannot do the job until somebody changes it.
 * - `UNAVAILABLE`: Redis could not be reached; nothing was written.
 * - `OUTCOME_UNKNOWN`: the reply was lost; the call may have taken effect.
 * - `REFUSED`: Redis answered with an error.
 * - `NO_GROUP`: no durable group has that name or matches that key.
 * - `LEDGER_FULL`: the ledger has reached its budget.
 * - `INTERNAL`: a fault of the module's own, which is in `cause`.
 */
export type KeyspaceErrorCode =
  | 'INVALID_INPUT'
  | 'MISCONFIGURED'
  | 'UNAVAILABLE'
  | 'OUTCOME_UNKNOWN'
  | 'REFUSED'
  | 'NO_GROUP'
  | 'LEDGER_FULL'
  | 'INTERNAL';

/** Every error that the module throws. It never carries a password or a key's value. */
export class KeyspaceError extends Error {
  override readonly name = 'KeyspaceError';
  /** @internal The first word of Redis's error reply, if it stems from one. */
  declare reply?: string;

  constructor(
    /** The kind of failure, for programs. */
    readonly code: KeyspaceErrorCode,
    message: string,
    cause?: unknown,
  ) {
    super(message, cause === undefined ? undefined : { cause });
  }
}

export function wrongInput(message: string): KeyspaceError {
  return new KeyspaceError('INVALID_INPUT', message);
}

export function hasCode(error: unknown, code: KeyspaceErrorCode): error is KeyspaceError {
  return error instanceof KeyspaceError && error.code === code;
}

/** Whether waiting may mend it. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 'UNAVAILABLE') || hasCode(error, 'OUTCOME_UNKNOWN');
}

/** Whether Redis has answered with one of these error codes. */
export function isReply(error: unknown, ...codes: string[]): boolean {
  return error instanceof KeyspaceError && codes.includes(error.reply!);
}

/** The server takes no writes until it has enough replicas, or can save again. */
export function refusesWrites(error: unknown): boolean {
  return isReply(error, 'NOREPLICAS', 'MISCONF');
}

/** Gives the error the code of Redis's reply. It is not enumerable, since it is no part of the API. */
export function withReply(error: KeyspaceError, reply: string | undefined): KeyspaceError {
  return Object.defineProperty(error, 'reply', { value: reply });
}

/** For `catch`: a lost reply is a mere outage if nothing that matters can have been written. */
export function asUnsent(error: unknown): never {
  throw hasCode(error, 'OUTCOME_UNKNOWN') ? new KeyspaceError('UNAVAILABLE', error.message) : error;
}

/** For `catch`: what the server refuses becomes `undefined`, while a lost link still throws. */
export function ignoreRefusal(error: unknown): undefined {
  if (!hasCode(error, 'REFUSED')) throw error;
  return undefined;
}

/** For `catch`: a lost link becomes `undefined`, while what the server refuses still throws. */
export function ignoreOutage(error: unknown): undefined {
  if (!isTransient(error)) throw error;
  return undefined;
}

/** Failures of Redis and of the network are translated where they arise, so the rest are ours. */
export function asKeyspaceError(error: unknown): KeyspaceError {
  if (error instanceof KeyspaceError) return error;
  const name = textOf(error, 'name') ?? 'Error';
  const message = messageOf(error);
  // A library may attach what it was working on, such as a command with its arguments.
  const isBare = Object.getOwnPropertyNames(Object(error)).every((key) => BARE_ERROR.has(key));
  const cause = isBare ? error : Object.assign(new Error(message), { name, stack: stackOf(error) });
  return new KeyspaceError('INTERNAL', `the module failed with ${name}: ${message}`, cause);
}

const BARE_ERROR = new Set(['name', 'message', 'stack', 'code']);

/** The same error, with its subject before the message. */
export function about(subject: string, error: unknown): KeyspaceError {
  const { code, message, cause, reply } = asKeyspaceError(error);
  return withReply(new KeyspaceError(code, `${subject}: ${message}`, cause), reply);
}

/** Handlers can throw anything, even values that cannot become a string. */
export function messageOf(error: unknown): string {
  if (typeof error === 'string') return error;
  const message = textOf(error, 'message') ?? (fieldsOf(error) || show(error));
  return message || membersOf(error);
}

const MAX_FIELDS = 10;
const SECRET_FIELD = /pass|secret|token|auth|cookie|credential|api.?key/i;

/** The plain fields of a thrown object. Nothing nested, where HTTP clients keep credentials. */
function fieldsOf(error: unknown): string {
  try {
    if (Array.isArray(error) || ArrayBuffer.isView(error)) return '';
    const fields = Object.entries(error as object)
      .filter(([name, value]) => Object(value) !== value && !SECRET_FIELD.test(name))
      .slice(0, MAX_FIELDS)
      .map(([name, value]) => `${name.slice(0, SHOWN_LENGTH)}: ${show(value)}`);
    return fields.length > 0 ? `{ ${fields.join(', ')} }` : '';
  } catch {
    return '';
  }
}

/** When a host's addresses all refuse, Node throws an `AggregateError` that has no message. */
function membersOf(error: unknown): string {
  try {
    const members = (error as AggregateError).errors.slice(0, 10);
    return members.map((member) => textOf(member, 'message') ?? show(member)).join(', ');
  } catch {
    return '';
  }
}

export function stackOf(error: unknown): string | undefined {
  return textOf(error, 'stack');
}

function textOf(error: unknown, member: 'name' | 'message' | 'stack'): string | undefined {
  try {
    const text: unknown = (error as Error)[member];
    return typeof text === 'string' ? text : undefined;
  } catch {
    return undefined;
  }
}

const SHOWN_LENGTH = 200;

/** A value on one short line, safe for a log. The contents of objects are left out. */
export function show(value: unknown): string {
  if (typeof value === 'string') {
    const cut = value.length > SHOWN_LENGTH ? `... (${value.length} characters)` : '';
    return JSON.stringify(value.slice(0, SHOWN_LENGTH)) + cut;
  }
  if (Array.isArray(value)) {
    const items = value.slice(0, 10).map((item) => (Array.isArray(item) ? '[...]' : show(item)));
    return `[${items.join(', ')}${value.length > 10 ? ', ...' : ''}]`;
  }
  if (value instanceof Date || value instanceof RegExp) return String(value);
  if (typeof value === 'function') return 'a function';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}
