import { ignoreRefusal, isTransient } from '../core/errors.js';
import { Servers } from '../durable/redis-store/servers.js';
import { SETTING } from '../notifications/flag-errors.js';
import type { Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';

/** How a primary is set up. What it will not tell is absent. */
export interface NodeReport {
  address: string;
  server?: string;
  flags?: string;
  policy?: string;
  maxmemory?: number;
  hasAof?: boolean;
  /** Why it could not be asked. */
  problem?: string;
}

/** Asks every primary, and changes nothing. It waits up to `timeoutMs` for their connections. */
export async function inspectNodes(topology: Topology, timeoutMs: number): Promise<NodeReport[]> {
  const giveUpAt = performance.now() + timeoutMs;
  const isConnecting = () =>
    [topology, ...topology.primaries].some(({ problem }) => isTransient(problem));
  while (isConnecting() && !topology.life.ended && performance.now() < giveUpAt) {
    await topology.status.nextUpdate(topology.life, giveUpAt - performance.now());
  }
  if (topology.problem) throw topology.problem;
  const reports = await Promise.all(topology.primaries.map(inspect));
  return reports.sort((a, b) => a.address.localeCompare(b.address, 'en', { numeric: true }));
}

async function inspect(primary: Primary): Promise<NodeReport> {
  const { address, server } = primary.facts;
  const { connection, problem } = primary;
  if (!connection || problem) return { address, server, problem: problem?.message };
  const [{ policy, maxmemory, hasAof }, setting] = await Promise.all([
    new Servers().read(primary, connection),
    connection.send<string[]>('config', ['get', SETTING]).catch(ignoreRefusal),
  ]);
  return { address, server, flags: setting?.[1], policy, maxmemory, hasAof };
}
