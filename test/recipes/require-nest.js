// nestjs-cls is CommonJS, and before Node 24.9 jest cannot `require` Nest's ES modules for it.
import { jest } from '@jest/globals';

const REQUIRED = [
  '@nestjs/common',
  '@nestjs/core',
  '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
  '@nestjs/core/injector/injector',
];

for (const name of REQUIRED) {
  const real = await import(name);
  jest.doMock(name, () => real);
}
