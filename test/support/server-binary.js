import { findServer } from '../../scripts/server/find.js';
import { readVersion } from '../../scripts/server/version.js';

export const serverBinary = findServer();

/** Known at load time, so that a test file can choose between `it` and `it.skip`. */
export const serverVersion = readVersion(serverBinary);

/** The ACL rule that grants every channel. Redis 6.0 has no rules for channels. */
export const ALL_CHANNELS = serverVersion.atLeast('6.2') ? ['&*'] : [];
