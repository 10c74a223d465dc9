import { ExpiringKeys, KeyspaceSubscriber, OnKeyExpired } from '../../lib/index.js';
import { startApp } from '../support/app.js';
import { TOPOLOGIES } from '../support/index.js';
import { drained, expectOnceEach, handler, NOW, place } from './shop.js';

const EARLY = ['order:{a}1', 'order:{a}2'];
const LATE = 'order:{a}3';

it.each(['standalone', 'Cluster'])(
  'gives a group that is registered between two writes the second key, on %s',
  async (name) => {
    const { connection } = await TOPOLOGIES[name]();
    const calls = [];
    const onModuleInit = async (subscriber, keys) => {
      // On Cluster, a primary's first write changes the registry, so the next one reads it anyway.
      for (const key of EARLY) await place({ keys }, [key], NOW);
      const decorator = OnKeyExpired('order:<id>', { durable: { group: 'mails' } });
      subscriber.register('mail', decorator, (event) => void calls.push(event));
      await place({ keys }, [LATE], NOW);
    };
    const init = {
      provide: 'init',
      inject: [KeyspaceSubscriber, ExpiringKeys],
      useFactory: (subscriber, keys) => ({ onModuleInit: () => onModuleInit(subscriber, keys) }),
    };
    const orders = handler();

    const shop = await startApp({ connection }, [init, orders]);

    for (const group of ['orders', 'mails']) await drained(shop, group);
    expectOnceEach(orders.events, [...EARLY, LATE]);
    expectOnceEach(calls, [LATE]);
  },
);
