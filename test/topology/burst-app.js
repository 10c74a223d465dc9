// Calls `set()` many times without waiting, and prints how many calls had each outcome.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { ExpiringKeys, KeyspaceNotificationsModule } from '../../dist/esm/index.js';

const { options, count } = JSON.parse(process.argv[2]);
const root = { module: class App {}, imports: [KeyspaceNotificationsModule.forRoot(options)] };
const app = await NestFactory.createApplicationContext(root, { logger: false });
const keys = app.get(ExpiringKeys);

const outcomes = {};
const note = (outcome) => void (outcomes[outcome] = (outcomes[outcome] ?? 0) + 1);
await Promise.all(
  Array.from({ length: count }, (_, index) =>
    keys.set(`order:${index}`, 'two teas', { ttlMs: 3_600_000 }).then(
      () => note('confirmed'),
      ({ code }) => note(code),
    ),
  ),
);
await app.close();
console.log(JSON.stringify(outcomes));
