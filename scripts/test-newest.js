// Usage: npm run test:newest -- [--node 24] [--nest 12.7] [test files]
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { makeTempFolder } from '../test/support/temp-folder.js';
import { runJest } from './jest.js';
import { copyCheckout, versionsIn } from './newest/checkout.js';
import { findNode, newestLts } from './newest/node.js';
import { main, run } from './process.js';
import { summarize } from './results.js';
import { setUp } from './set-up.js';

const OLDEST_NODE = '20';
const NESTS = ['11', '12'];
const DEPEND_ON_NEST = [
  'test/module/(boot|connections|context|exit|providers|register|registration|shutdown)',
];

function check(name, exitCodeOf) {
  console.error(`\n=== ${name} ===`);
  return { name, passed: exitCodeOf() === 0 };
}

/** npm passes over releases whose `engines` want a newer Node, so the newest one installs. */
const installer = (nodes) => nodes.at(-1).env;

function testLifecycle(nodes, nest, files, scratch) {
  const folder = join(scratch, `nest-${nest}`);
  copyCheckout(folder, nest, installer(nodes));
  return nodes.map(({ version, env }) =>
    check(`Node ${version}, ${versionsIn(folder)}`, () => runJest(files, env, folder)),
  );
}

function testInstall(nodes) {
  const name = `Node ${nodes.map(({ version }) => version).join(' and ')}, install tests`;
  const args = ['test/install/run.js', ...nodes.map(({ bin }) => bin)];
  return check(name, () => run('node', args, installer(nodes)));
}

main(() => {
  const list = { type: 'string', multiple: true };
  const options = { node: list, nest: list };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const files = positionals.length > 0 ? positionals : DEPEND_ON_NEST;
  const isNarrowed = values.nest || positionals.length > 0;
  Object.assign(process.env, setUp());
  // Outside the checkout, where its locked packages cannot stand in for missing ones.
  const folder = makeTempFolder();
  const scratch = folder.path;
  try {
    const majors = values.node ?? [OLDEST_NODE, newestLts(scratch)];
    const nodes = majors.toSorted((a, b) => a - b).map((major) => findNode(major, scratch));
    return summarize([
      ...(values.nest ?? NESTS).flatMap((nest) => testLifecycle(nodes, nest, files, scratch)),
      ...(isNarrowed ? [] : [testInstall(nodes)]),
    ]);
  } finally {
    folder.remove();
  }
});
