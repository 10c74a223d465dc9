import { cpus } from 'node:os';
import { serverVersion } from '../test/support/index.js';

const server = `${serverVersion.isValkey ? 'Valkey' : 'Redis'} ${serverVersion.version}`;

export const MACHINE = `${server}, Node ${process.versions.node}, ${cpus().length} × ${cpus()[0].model}`;
