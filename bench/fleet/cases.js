import { RedisCluster, RedisServer } from '../../test/support/index.js';
import { WITH_AOF } from '../server.js';

const startServer = () => RedisServer.start(WITH_AOF);
const startCluster = () => RedisCluster.start();

/**
 * `targets` are the least ratios to BullMQ. On Cluster its queue always lies under one hash tag,
 * and `keyPrefix` puts the module's keys under the same one.
 */
export const ROWS = {
  'one-worker': {
    title: 'One server, one worker',
    start: startServer,
    workers: 1,
    targets: { schedule: 2, move: 2.5, cancel: 2, drain: 2.5, capacity: 2.5 },
  },
  'three-workers': {
    title: 'One server, three workers',
    start: startServer,
    workers: 3,
    targets: { schedule: 1.5, move: 2.5, cancel: 1.5, drain: 2.5, capacity: 2.5 },
  },
  'one-tag': {
    title: 'Cluster, both on one hash tag',
    start: startCluster,
    workers: 1,
    options: { keyPrefix: '{orders}:' },
    targets: { schedule: 1.5, move: 2.5, cancel: 2, drain: 2.5, capacity: 2.5 },
  },
  spread: {
    title: "Cluster, the module's keys spread",
    start: startCluster,
    workers: 1,
    targets: { schedule: 1, move: 1.3, cancel: 1, drain: 1.3, capacity: 2.5 },
  },
};

export const BOOT_ROW = {
  title: 'A backlog that falls due just as a worker boots',
  start: startServer,
  targets: { drain: 3 },
};
