import { expect, it } from '@jest/globals';
import { OnKeyEvent } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { serverVersion, TcpProxy, until } from '../support/index.js';
import {
  expectExpiry,
  flagsOf,
  orders,
  PATIENT,
  rawFlagsOf,
  reasons,
  setFlags,
  sorted,
  startObserved,
  startServer,
} from './helpers.js';

const pushes = () => recorder(OnKeyEvent('lpush', 'jobs:*'));

async function clearedUnderThreeReplicas() {
  const server = await startServer('Kgxlz');
  const handlers = [orders(), orders()];
  const jobs = pushes();
  const apps = [];
  for (const handler of [...handlers, jobs]) {
    // Only the first may write, so the others can learn of the gap only from it.
    const configure = apps.length === 0 ? 'if-empty' : 'never';
    apps.push(await startApp({ connection: server.url, configure }, [handler]));
  }
  return async () => {
    await setFlags(server, '');
    const clearedAt = Date.now();
    await until(() => apps.every((app) => app.gaps().length > 0), PATIENT);

    expect(await flagsOf(server)).toBe(sorted('Kgxlz'));
    for (const app of apps) {
      expect(app.gaps()[0].reason).toBe('misconfigured');
      expect(app.gaps()[0].from.getTime()).toBeLessThanOrEqual(clearedAt);
    }
    await until(() => apps.every((app) => app.status().state === 'up'), PATIENT);
    await expectExpiry(server, ...handlers);
    await server.call('LPUSH', 'jobs:1', 1);
    await jobs.received(1);
  };
}

async function narrowedThenMended() {
  const server = await startServer('Kx');
  const handler = orders();
  const app = await startObserved({ connection: server.url }, [handler]);
  return async () => {
    await setFlags(server, 'Kl');
    await until(() => app.status().state === 'down', PATIENT);
    expect(app.status().problems).toEqual([expect.stringContaining('Recorder.handle lacks "x"')]);
    expect(await flagsOf(server)).toBe('Kl');
    expect(app.gaps()).toEqual([]);

    await setFlags(server, 'Klx');
    await until(() => app.gaps().length > 0, PATIENT);
    expect(reasons(app)).toEqual(['misconfigured']);
    expect(app.states).toEqual(['up', 'down', 'up']);
    await expectExpiry(server, handler);
  };
}

/** The app heals by itself, and reports that it was deaf. */
async function changed(before, after, configure, healed) {
  const server = await startServer(before);
  const handler = orders();
  const app = await startApp({ connection: server.url, configure }, [handler]);
  return async () => {
    await setFlags(server, after);
    await until(() => app.gaps().length > 0, PATIENT);
    expect(reasons(app)).toEqual(['misconfigured']);
    expect(await flagsOf(server)).toBe(sorted(healed));
    await expectExpiry(server, handler);
  };
}

async function widened() {
  const server = await startServer('Ex');
  const handler = orders();
  const app = await startApp({ connection: server.url }, [handler]);
  return async () => {
    await setFlags(server, 'KEgxl');
    const value = await rawFlagsOf(server);
    await until(() => app.status().nodes[0].flags === value, PATIENT);
    await expectExpiry(server, handler);
    expect(app.gaps()).toEqual([]);

    await server.restart({ args: [] });
    await until(() => app.gaps().length > 0);
    expect(await rawFlagsOf(server)).toBe(value);
  };
}

async function hiddenFlagTurnedOff() {
  const server = await startServer('KEAn');
  const app = await startApp({ connection: server.url }, [recorder(OnKeyEvent('new', 'user:*'))]);
  return async () => {
    await setFlags(server, 'KEA');
    await until(() => app.status().state === 'down', PATIENT);
    expect(app.status().problems).toEqual([expect.stringContaining('Recorder.handle lacks "n"')]);
  };
}

// One test, so that the waits for the periodic check overlap.
it('follows changes of the flags on a running server', async () => {
  const scenarios = [
    await clearedUnderThreeReplicas(),
    await narrowedThenMended(),
    await changed('Kgx', '', 'if-empty', 'Kgx'),
    await changed('Kx', 'Kl', 'merge', 'Klx'),
    await changed('Kx', 'Ex', 'never', 'Ex'),
    await changed('Ex', 'Kx', 'never', 'Kx'),
    await widened(),
    ...(serverVersion.atLeast('7.0') ? [await hiddenFlagTurnedOff()] : []),
  ];
  await Promise.all(scenarios.map((run) => run()));
});

it.each([0, 1])('restores a restart for two apps when app %i reconnects first', async (first) => {
  const server = await startServer();
  const proxies = [await TcpProxy.start(server), await TcpProxy.start(server)];
  const [expiries, jobs] = [orders(), pushes()];
  const apps = [
    await startApp({ connection: proxies[0].url, flags: '' }, [expiries]),
    await startApp({ connection: proxies[1].url, configure: 'merge' }, [jobs]),
  ];
  await until(async () => apps[0].status().nodes[0].flags === (await rawFlagsOf(server)), PATIENT);

  proxies[1 - first].refuse();
  await server.restart();
  await until(() => reasons(apps[first]).includes('disconnected'));
  expect(await flagsOf(server)).toBe(sorted('Kxl'));
  await proxies[1 - first].accept();
  await until(() => reasons(apps[1 - first]).includes('disconnected'));

  await expectExpiry(server, expiries);
  await server.call('LPUSH', 'jobs:1', 1);
  await jobs.received(1);
  // The merge at boot had left the first app no reason to report a gap.
  expect(apps.map(reasons)).toEqual([['disconnected'], ['disconnected']]);
});

it('ends with flags for all when apps with different needs merge at the same moment', async () => {
  const server = await startServer('K');
  const types = ['lpush', 'sadd', 'zadd', 'hset'];
  const options = { connection: server.url, configure: 'merge' };
  const apps = await Promise.all(
    types.map((type) => startApp(options, [recorder(OnKeyEvent(type, 'k:*'))])),
  );
  const agreed = await until(() => {
    const values = apps.map((app) => app.status().nodes[0].flags);
    return values.every((value) => value === values[0]) && values[0].length > 4 && values[0];
  }, PATIENT);
  expect(sorted(agreed)).toBe(sorted('Klszh'));
});

(serverVersion.atLeast('7.0') ? it : it.skip).each([
  ['handlers', () => [orders()]],
  ['no handler', () => []],
])('restores hidden flags too, from an app with %s', async (_, providers) => {
  const server = await startServer('KEAn');
  const app = await startApp({ connection: server.url }, providers());
  await server.restart({ args: [] });
  await until(() => app.gaps().length > 0);

  const handler = recorder(OnKeyEvent('new', 'user:*'));
  await startApp({ connection: server.url }, [handler]);
  await server.call('SET', 'user:1', 1);
  await handler.received(1);
  expect(handler.keys()).toEqual(['user:1']);
});
