import { it } from '@jest/globals';
import { serverVersion } from './server-binary.js';

/** `it` for a test that needs a server of at least that version. */
export const itFrom = (version) => (serverVersion.atLeast(version) ? it : it.skip);
