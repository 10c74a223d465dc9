import { RedisCluster, RedisServer } from '../../test/support/index.js';
import { LARGE } from '../orders.js';
import { WITH_AOF } from '../server.js';

export const CONTENDERS = ['module', 'bullmq'];

export const CELLS = {
  schedule: 'Schedule',
  bulk: 'Bulk',
  move: 'Move',
  cancel: 'Cancel',
  drain: 'Drain',
};

/** `targets` are the least ratios of the module's rate to BullMQ's. Elsewhere the target is 1. */
export const ROWS = {
  cluster: {
    title: 'Cluster of three',
    start: () => RedisCluster.start(),
    targets: { schedule: 1.5, bulk: 2, move: 2, drain: 2 },
  },
  aof: {
    title: 'Standalone with AOF',
    start: () => RedisServer.start(WITH_AOF),
    targets: { schedule: 2, bulk: 3, move: 2.5, cancel: 1.5, drain: 4 },
  },
  '2ms': {
    title: '2 ms round trip',
    roundTripMs: 2,
    targets: { bulk: 2, move: 1.5, drain: 3 },
  },
  '50ms': {
    title: '50 ms round trip',
    roundTripMs: 50,
    options: { concurrency: 16, handlerMs: 5 },
    // One round takes minutes, nearly all of it spent waiting for the link.
    mostlyWaits: true,
    targets: { drain: 2 },
  },
  '4kb': {
    title: 'Values of 4 KB',
    options: { bytes: LARGE },
    targets: { move: 2, drain: 1.5 },
  },
};

export const targetOf = (row, cell) => ROWS[row].targets[cell] ?? 1;
