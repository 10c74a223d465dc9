import type { Cluster, ClusterNode, RedisOptions } from 'ioredis';
import { KeyspaceError } from '../core/errors.js';

/** The only private members of ioredis that are used: a Cluster has no public way to its seeds. */
interface ClusterInternals {
  startupNodes: ClusterNode[];
  resolveStartupNodeHostnames(): Promise<RedisOptions[]>;
}

function internalsOf(cluster: Cluster): ClusterInternals {
  const found = cluster as unknown as Partial<ClusterInternals>;
  if ('startupNodes' in found && found.resolveStartupNodeHostnames)
    return found as ClusterInternals;
  throw new KeyspaceError(
    'INVALID_INPUT',
    'connection is a Cluster whose seeds cannot be read in this version of ioredis. ' +
      "Install a version within this package's peerDependencies",
  );
}

/** The seeds as they were given. */
export function seedsOf(cluster: Cluster): ClusterNode[] {
  return [internalsOf(cluster).startupNodes ?? []].flat();
}

/** The seeds as options, with their names looked up as the Cluster's options say. */
export function resolveSeeds(cluster: Cluster): Promise<RedisOptions[]> {
  return internalsOf(cluster).resolveStartupNodeHostnames();
}
