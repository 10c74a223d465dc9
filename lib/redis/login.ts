import { KeyspaceError, messageOf, show } from '../core/errors.js';

/** What a socket logs in with. */
export interface RedisLogin {
  /** Left out, it is that of `connection`. */
  username?: string;
  /** A password or a token. */
  password: string;
}

/** Gives the login that is valid now. */
export type RedisCredentials = () => RedisLogin | Promise<RedisLogin>;

export interface LoginOptions extends Partial<RedisLogin> {
  credentials?: RedisCredentials;
}

/** The arguments of `AUTH`; none if there is no login. */
export async function authArguments(options: LoginOptions): Promise<string[]> {
  const login = options.credentials ? await ask(options.credentials) : options;
  const username = login.username ?? options.username;
  if (username) return [username, login.password ?? ''];
  return login.password ? [login.password] : [];
}

async function ask(credentials: RedisCredentials): Promise<RedisLogin> {
  let login: Partial<RedisLogin> | undefined;
  try {
    login = await credentials();
  } catch (error) {
    // The service that issues tokens may be back soon.
    throw new KeyspaceError('UNAVAILABLE', `credentials() failed with ${show(messageOf(error))}`);
  }
  const isLogin = typeof login?.password === 'string' && typeof (login.username ?? '') === 'string';
  if (isLogin) return login as RedisLogin;
  const received =
    typeof login === 'object' && login
      ? `${typeof login.username} and ${typeof login.password}`
      : `a value of type ${typeof login}`;
  const rule = 'must give { username?, password }, both strings';
  throw new KeyspaceError('MISCONFIGURED', `credentials() ${rule}; received ${received}`);
}
