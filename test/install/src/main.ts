import { deepStrictEqual } from 'node:assert';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';
import { EXPECTED_CALLS, expireKeys } from './expire-keys.js';

async function main(): Promise<void> {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  deepStrictEqual(await expireKeys(app), EXPECTED_CALLS);
  await app.close();
  process.exitCode = 0;
}

// Node also exits when nothing is left to settle a promise, which must not pass for success.
process.exitCode = 1;
void main();
