import type { Bytes } from './bytes.js';

/** Translates between keys as the app names them and as the server does. */
export class Namespace {
  /** How the server's names for the module's own keys begin. */
  readonly own: Bytes;

  constructor(
    readonly keyPrefix: Bytes,
    ownPrefix: Bytes,
  ) {
    this.own = keyPrefix + ownPrefix;
  }

  toServer(key: Bytes): Bytes {
    return this.keyPrefix + key;
  }

  /** `undefined` for a key that is not the app's. */
  toApp(key: Bytes): Bytes | undefined {
    if (key.startsWith(this.own)) return undefined;
    if (!this.keyPrefix) return key;
    return key.startsWith(this.keyPrefix) ? key.slice(this.keyPrefix.length) : undefined;
  }
}
