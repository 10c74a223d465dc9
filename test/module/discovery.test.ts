import { Controller, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { OnKeyDeleted, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';

let server;
let calls;
beforeEach(async () => {
  server = await RedisServer.start();
  calls = [];
});

/** Starts an app, sets the keys, and closes it once they have all been handled. */
async function handle(keys, providers, metadata = {}) {
  const marker = recorder(OnKeySet('marker'));
  const started = await startApp({ connection: server.url }, [...providers, marker], metadata);
  await server.call('MSET', ...[...keys, 'marker'].flatMap((key) => [key, 1]));
  await marker.received(1);
  await started.app.close();
  return started;
}

class Base {
  label = 'base';

  @OnKeySet('a*')
  onSet({ key }) {
    calls.push(`${this.label} ${key}`);
  }
}

it('finds controllers, and the providers of nested modules', async () => {
  @Controller()
  class Orders extends Base {
    override label = 'controller';
  }
  @Module({ providers: [Base] })
  class Inner {}
  @Module({ imports: [Inner], controllers: [Orders] })
  class Outer {}
  await handle(['a'], [], { imports: [Outer] });
  expect(calls.sort()).toEqual(['base a', 'controller a']);
});

it('calls an override in place of the inherited method, under its own decorators if any', async () => {
  class Overriding extends Base {
    override onSet({ key }) {
      calls.push(`overriding ${key}`);
    }
  }
  class Redecorated extends Base {
    @OnKeySet('b*')
    override onSet({ key }) {
      calls.push(`redecorated ${key}`);
    }
  }
  await handle(['a', 'b'], [Overriding, Redecorated]);
  expect(calls).toEqual(['overriding a', 'redecorated b']);
});

it('calls an object once, under however many tokens it is provided', async () => {
  await handle(
    ['a'],
    [
      Base,
      { provide: 'alias', useExisting: Base },
      { provide: 'same', inject: [Base], useFactory: (base) => base },
      { provide: 'value', useValue: Object.assign(new Base(), { label: 'value' }) },
    ],
  );
  expect(calls.sort()).toEqual(['base a', 'value a']);
});

it('passes over providers of any other shape, and runs no getter', async () => {
  class WithGetter extends Base {
    get trap() {
      throw new Error('The getter ran');
    }
  }
  const values = [null, 0, 'text', Object.create(null), [], () => undefined];
  await handle(
    ['a'],
    [WithGetter, ...values.map((useValue, n) => ({ provide: `${n}`, useValue }))],
  );
  expect(calls).toEqual(['base a']);
});

it('calls through other decorators that wrap the method, above or below', async () => {
  const Wrapped = (label) => (_target, _name, descriptor) => {
    const inner = descriptor.value;
    descriptor.value = (event) => inner({ key: `${event.key} ${label}` });
  };
  class Shop {
    @Wrapped('above')
    @OnKeySet('a')
    @Wrapped('below')
    onSet({ key }) {
      calls.push(key);
    }
  }
  await handle(['a'], [Shop]);
  expect(calls).toEqual(['a above below']);
});

it('serves each of stacked decorators', async () => {
  const stacked = recorder([OnKeySet('a'), OnKeyDeleted('b')]);
  await startApp({ connection: server.url }, [stacked]);
  await server.call('MSET', 'a', 1, 'b', 1);
  await server.call('DEL', 'a', 'b');
  await until(() => stacked.keys().includes('b'));
  expect(stacked.events).toMatchObject([{ type: 'set' }, { type: 'del' }]);
});

describe('request scope', () => {
  @Injectable({ scope: Scope.REQUEST })
  class Context {
    constructor(@Inject(REQUEST) readonly event) {}
  }

  @Injectable()
  class Scoped {
    count = 0;
    constructor(@Inject(Context) private readonly context) {}

    @OnKeySet('a*')
    onSet({ key }) {
      calls.push(`${key} ${this.context.event.key} ${++this.count}`);
    }
  }

  @Controller()
  class ScopedController extends Scoped {}

  it.each([
    ['provider', { providers: [Context, Scoped] }],
    ['controller', { providers: [Context], controllers: [ScopedController] }],
  ])('gives a %s one instance per event, with the event as REQUEST', async (_, metadata) => {
    @Module(metadata)
    class Feature {}
    await handle(['a1', 'a2', 'a1'], [], { imports: [Feature] });
    expect(calls.sort()).toEqual(['a1 a1 1', 'a1 a1 1', 'a2 a2 1']);
  });

  it('finds a class that is provided under another token', async () => {
    await handle(['a'], [Context, { provide: 'scoped', useClass: Scoped }]);
    expect(calls).toEqual(['a a 1']);
  });

  it('reports a dependency that cannot be made as a failure of the handler', async () => {
    const useFactory = () => Promise.reject(new Error('No tenant'));
    const context = { provide: Context, scope: Scope.REQUEST, useFactory };
    const { logs } = await handle(['a'], [context, Scoped]);
    expect(logs.filter(({ level }) => level === 'error')).toMatchObject([
      { message: 'Scoped.onSet failed on "a": "No tenant"' },
    ]);
  });
});

it('calls a transient provider once per event, however many inject it', async () => {
  @Injectable({ scope: Scope.TRANSIENT })
  class Transient extends Base {}
  const users = ['one', 'two'].map((provide) => ({
    provide,
    inject: [Transient],
    useFactory: () => ({}),
  }));
  await handle(['a'], [Transient, ...users]);
  expect(calls).toEqual(['base a']);
});
