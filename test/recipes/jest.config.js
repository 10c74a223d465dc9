import base from '../../jest.config.js';

export default {
  ...base,
  rootDir: '../..',
  roots: ['<rootDir>/test/recipes'],
  // Not `.test.ts`, so that `npm test` needs no Postgres.
  testMatch: ['**/*.recipe.ts'],
  setupFilesAfterEnv: [...base.setupFilesAfterEnv, '<rootDir>/test/recipes/require-nest.js'],
  moduleNameMapper: {
    ...base.moduleNameMapper,
    // The manual's code must get the same classes as the rigs.
    '^nestjs-keyspace-notifications$': '<rootDir>/lib/index.ts',
  },
};
