import { asKeyspaceError, KeyspaceError, messageOf, withReply } from '../core/errors.js';

/** Replies that say "not now" or "not here". The command has not run. */
const NOT_NOW =
  /^(LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|NOREPLICAS|MISCONF|ERR max number of) /;
const BAD_LOGIN = /^(WRONGPASS|NOAUTH) |^ERR invalid password/;
/** Protected mode says this unasked, so ioredis may quote it in an error of its own. */
const DENIED = /\bDENIED .*protected mode.*/;
/** Before 7.0, Redis puts this before the error of a command that a script has called. */
const SCRIPT_WRAPPER = /^ERR Error running script .*?: -(?=[A-Z]+ )/;
/** Neither Redis nor the network causes these. */
const PROGRAM_ERROR = /^(Type|Range|Reference|Syntax)Error$/;

const SHARDED =
  'If this endpoint looks like one server but is sharded, turn on its OSS Cluster API and pass ' +
  '`{ cluster: seeds }` as `connection`, or keep all keys in one slot with a hash tag in the ' +
  "connection's keyPrefix, such as '{app}:'";

/** Builds a new error, because ioredis's own and Redis's text can quote the arguments. */
export function translate(cause: Error, ifLost: 'UNAVAILABLE' | 'OUTCOME_UNKNOWN'): KeyspaceError {
  if (PROGRAM_ERROR.test(cause.name)) return asKeyspaceError(cause);
  const text = messageOf(cause) || (cause as NodeJS.ErrnoException).code || cause.name;
  const message = text.replace(/, with args beginning with.*/s, '').replace(SCRIPT_WRAPPER, '');
  if (BAD_LOGIN.test(message)) return loginFailed(message);
  const denial = DENIED.exec(message);
  if (denial) return new KeyspaceError('MISCONFIGURED', denial[0]);
  if (cause.name !== 'ReplyError') return new KeyspaceError(ifLost, message);
  // Proxies and older servers put words of their own before these.
  const reply = /\b(CROSSSLOT|READONLY|OOM)\b/.exec(message)?.[0] ?? message.split(' ', 1)[0];
  const full = reply === 'CROSSSLOT' ? `${message}. ${SHARDED}` : message;
  return withReply(
    new KeyspaceError(NOT_NOW.test(message) ? 'UNAVAILABLE' : 'REFUSED', full),
    reply,
  );
}

export function loginFailed(reply: string): KeyspaceError {
  const fix = 'Check the username and password in `connection` or `credentials`';
  return new KeyspaceError('MISCONFIGURED', `the login failed (${reply}). ${fix}`);
}
